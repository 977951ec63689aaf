"""Every field of a filing, declared once.

The readers, the Arrow schema, the validation suite and the data dictionary all come from here.
Column names are those of ProPublica and the IRS extracts (lower case), NCCS, and the Nonprofit
Open Data Collective (`F9_...`).
"""

from functools import partial

from pulse990.schemas.field import (
    Field,
    Paths,
    build_closing_paths,
    build_suffixed_paths,
    pair_with_opening_balance,
    pair_with_prior_year,
)

FORMS = ("990", "990EZ")
# A 52-53-week year can be a few days short, and is still a full year.
FULL_YEAR_DAYS = 350

_total = partial(Field, kind="money", required=True, warning_minimum=0)
_line = partial(Field, kind="money", absent_is_zero=True)

# fmt: off
_FILER = (
    Field("ein", "ein", "Employer identification number: nine digits, as text.", "Item D",
          header=Paths("Filer/EIN", "Filer/EIN"), required=True,
          columns=("F9_00_ORG_EIN", "ORG_EIN", "strein", "employer identification number",
                   "tax id", "fein", "EIN2", "ein number", "federal ein", "federal id",
                   "federal tax id", "tax id number")),
    Field("name", "text", "The organization's name, both lines.", "Item C",
          header=Paths("Filer/BusinessName/BusinessNameLine1Txt"
                       "|Filer/BusinessName/BusinessNameLine1", "Filer/Name/BusinessNameLine1"),
          columns=("F9_00_ORG_NAME_L1", "ORG_NAME_L1", "ORG_NAME_CURRENT", "organization name",
                   "org name", "organization")),
    Field("name_line_2", "text", "The second line of the name, if it runs on.", "Item C",
          header=Paths("Filer/BusinessName/BusinessNameLine2Txt"
                       "|Filer/BusinessName/BusinessNameLine2", "Filer/Name/BusinessNameLine2"),
          continues="name", columns=("F9_00_ORG_NAME_L2", "ORG_NAME_L2")),
    Field("city", "text", "City of the filer's address, in the US or abroad.", "Item C",
          header=Paths("Filer/USAddress/CityNm|Filer/USAddress/City"
                       "|Filer/ForeignAddress/CityNm|Filer/ForeignAddress/City",
                       "Filer/USAddress/City|Filer/ForeignAddress/City"),
          columns=("F9_00_ORG_ADDR_CITY", "F990_ORG_ADDR_CITY")),
    Field("state", "state", "Two-letter state of a US address.", "Item C",
          header=Paths("Filer/USAddress/StateAbbreviationCd|Filer/USAddress/State",
                       "Filer/USAddress/State"),
          columns=("F9_00_ORG_ADDR_STATE", "F990_ORG_ADDR_STATE", "CENSUS_STATE_ABBR")),
    Field("zip", "zip", "Five-digit ZIP code of a US address, as text.", "Item C",
          header=Paths("Filer/USAddress/ZIPCd|Filer/USAddress/ZIPCode", "Filer/USAddress/ZIPCode"),
          columns=("F9_00_ORG_ADDR_ZIP", "F990_ORG_ADDR_ZIP", "zip5", "zip code", "postal code")),
    Field("county", "text", "County, where a table gives one. The panel derives it from the ZIP.",
          columns=("CENSUS_COUNTY_NAME",)),
    Field("foreign_province", "text", "Province or state of a foreign address.", "Item C",
          header=Paths("Filer/ForeignAddress/ProvinceOrStateNm"
                       "|Filer/ForeignAddress/ProvinceOrState",
                       "Filer/ForeignAddress/ProvinceOrState")),
    Field("foreign_postal_code", "text", "Postal code of a foreign address.", "Item C",
          header=Paths("Filer/ForeignAddress/ForeignPostalCd|Filer/ForeignAddress/PostalCode",
                       "Filer/ForeignAddress/PostalCode")),
    Field("foreign_country", "text", "Country of a foreign address; in XML, the IRS's code.",
          "Item C",
          header=Paths("Filer/ForeignAddress/CountryCd|Filer/ForeignAddress/Country",
                       "Filer/ForeignAddress/Country"),
          columns=("F9_00_ORG_ADDR_CNTR", "ORG_ADDR_CNTR", "F990_ORG_ADDR_CNTR", "country",
                   "country code", "country_cd", "country name", "address country",
                   "mailing country", "organization country", "org country", "country/region")),
    Field("ntee", "text", "NTEE sector code, where a table gives one.",
          columns=("ntee_code", "NTEE_CD", "NTEECC", "NTEE_NCCS", "NTEE_IRS", "NTEEV2",
                   "ntee_major", "sector")),
    Field("is_501c3", "flag", "The 501(c)(3) box is ticked.", "990 item I; EZ item J",
          on_990=build_suffixed_paths("Organization501c3", "Ind"), on_ez=build_suffixed_paths("Organization501c3", "Ind"),
          columns=("F9_00_EXEMPT_STAT_501C3_X",)),
    Field("subsection", "count", "501(c) subsection, where it is written out.",
          "990 item I; EZ item J",
          on_990=(_subsection := Paths("Organization501cInd/@organization501cTypeTxt",
                                       "Organization501c/@typeOf501cOrganization")),
          on_ez=_subsection,
          columns=("subseccd", "subsection_code", "subsection_cd", "BMF_SUBSECTION_CODE")),
    Field("formation_year", "count", "Year of formation.", "990 item L",
          on_990=Paths("FormationYr", "YearFormation"),
          columns=("F9_00_YEAR_FORMATION", "YearFormed")),
    Field("employees", "count", "People employed in the calendar year.", "990 I-5",
          on_990=Paths("TotalEmployeeCnt", "TotalNbrEmployees"),
          columns=("noemplyeesw3cnt", "n_employees_w3", "F9_01_ACT_GVRN_EMPL_TOT")),
    Field("volunteers", "count", "Volunteers, as the filer estimates them.", "990 I-6",
          on_990=Paths("TotalVolunteersCnt", "TotalNbrVolunteers"),
          columns=("F9_01_ACT_GVRN_VOL_TOT",)),
)

_RETURN = (
    Field("form", "form", "`990` or `990EZ`; null where a table does not say.",
          header=Paths("ReturnTypeCd", "ReturnType"),
          columns=("formtype", "RETURN_TYPE", "F9_00_RETURN_TYPE")),
    Field("period_begin", "date", "First day of the fiscal period.", "Item A",
          header=Paths("TaxPeriodBeginDt", "TaxPeriodBeginDate"),
          columns=("F9_00_TAX_PERIOD_BEGIN_DATE", "TAX_PERIOD_BEGIN_DATE", "TaxPeriodBegin",
                   "TaxPeriodBeginDt", "period start", "fiscal year start")),
    Field("period_end", "date", "Last day of the fiscal period.", "Item A",
          header=Paths("TaxPeriodEndDt", "TaxPeriodEndDate"),
          columns=("F9_00_TAX_PERIOD_END_DATE", "TAX_PERIOD_END_DATE", "TaxPeriodEnd",
                   "TaxPeriodEndDt", "tax_prd", "tax_pd", "a_tax_prd", "tax_period", "TAXPER",
                   "period end date", "period ending", "period ended", "tax year end",
                   "fiscal year end", "fiscal year end date", "fiscal year ending",
                   "fiscal year ended", "fiscal period end", "fy end", "fye", "year end",
                   "year end date", "year ending", "year ended")),
    Field("year", "year", "Calendar year in which the fiscal period ends.", required=True,
          columns=("tax_prd_yr", "fiscal year", "fy", "FISYR")),
    Field("tax_year", "year", "The form's tax year: nearly always the year the period begins.",
          header=Paths("TaxYr", "TaxYear"), columns=("F9_00_TAX_YEAR", "TaxYr")),
    Field("filed_at", "timestamp", "When the return was sent, in UTC.",
          header=Paths("ReturnTs", "Timestamp"),
          columns=("F9_00_RETURN_TIME_STAMP", "RETURN_TIME_STAMP", "ReturnTs")),
    Field("release_year", "year",
          "Year of the SOI extract that holds the row, from its file name or from NCCS Core.",
          columns=("extract_year",)),
    Field("amended", "flag", "An amended return.", "Item B",
          on_990=build_suffixed_paths("AmendedReturn", "Ind"), on_ez=build_suffixed_paths("AmendedReturn", "Ind"),
          columns=("F9_00_RETURN_AMENDED_X", "F9_00_FORM_AMENDED_RETURN_X", "RETURN_AMENDED_X",
                   "is_amendment")),
    Field("initial_return", "flag", "The organization's first return.", "Item B",
          on_990=build_suffixed_paths("InitialReturn", "Ind"), on_ez=build_suffixed_paths("InitialReturn", "Ind"),
          columns=("F9_00_RETURN_INITIAL_X", "F9_00_FORM_INITIAL_RETURN_X")),
    Field("final_return", "flag", "The organization's last return.", "Item B",
          on_990=(_final := Paths("FinalReturnInd", "TerminatedReturn|TerminationReturn")),
          on_ez=_final, columns=("F9_00_RETURN_FINAL_X", "F9_00_FORM_FINAL_RETURN_X")),
    Field("group_return", "flag", "One return for a group of affiliates.", "990 item H(a)",
          on_990=build_suffixed_paths("GroupReturnForAffiliates", "Ind"),
          columns=("F9_00_RETURN_GROUP_X", "F9_00_GROUP_RETURN_AFFIL_X", "RETURN_GROUP_X",
                   "GroupReturnForAffiliates")),
)

_GOVERNANCE = (
    Field("board_size", "count", "Voting members of the governing body.", "990 I-3",
          on_990=Paths("VotingMembersGoverningBodyCnt", "NbrVotingMembersGoverningBody"),
          columns=("F9_01_ACT_GVRN_NUM_VOTE_MEMB",)),
    Field("independent_board_size", "count", "Independent voting members.", "990 I-4",
          on_990=Paths("VotingMembersIndependentCnt", "NbrIndependentVotingMembers"),
          columns=("F9_01_ACT_GVRN_NUM_VOTE_MEMB_IND",)),
    Field("is_audited", "flag",
          "Has audited statements of its own. In the panel, consolidated ones count too.",
          "990 IV-12a",
          on_990=Paths("IndependentAuditFinclStmtInd", "IndependentAuditFinancialStmt"),
          columns=("sepindaudfinstmtcd", "obtained_separate_audited_cd", "F9_04_AFS_IND_X")),
    Field("has_consolidated_audit", "flag", "Is included in consolidated audited statements.",
          "990 IV-12b",
          on_990=Paths("ConsolidatedAuditFinclStmtInd", "ConsolidatedAuditFinancialStmt"),
          columns=("inclinfinstmtcd", "included_in_consol_audited_cd", "F9_04_AFS_CONSOL_X")),
    Field("ceased_operations", "flag",
          "Liquidated, terminated or dissolved. An EZ's line also covers a large disposal.",
          "990 IV-31; EZ 36", on_990=Paths("TerminateOperationsInd", "Terminated"),
          on_ez=build_suffixed_paths("OrganizationDissolvedEtc", "Ind"),
          columns=("ceaseoperationscd", "terminated_cd", "F9_04_LTD_X")),
    Field("disposed_of_assets", "flag", "Disposed of over 25% of its net assets.", "990 IV-32",
          on_990=build_suffixed_paths("PartialLiquidation", "Ind"),
          columns=("sellorexchcd", "partial_liquidation_cd", "F9_04_DOA_X")),
)

_REVENUE = (
    *pair_with_prior_year(
        _total("revenue", description="Total revenue. Losses can make it negative.",
               form_line="990 I-12; EZ 9", ez_may_omit=True,
               on_990=Paths("CYTotalRevenueAmt", "TotalRevenueCurrentYear"),
               on_ez=build_suffixed_paths("TotalRevenue"),
               columns=("totrevenue", "totrevnue", "F9_01_REV_TOT_CY", "F9_08_REV_TOT_TOT",
                        "total revenue and support", "total support and revenue",
                        "total revenues and support", "total revenue and other support",
                        "total revenue", "total revenues", "TotalRevenueCY", "TOTREV",
                        "revenues")),
        Paths("PYTotalRevenueAmt", "TotalRevenuePriorYear"), ("F9_01_REV_TOT_PY",)),
    *pair_with_prior_year(
        _line("contributions", description="Contributions and grants received.",
              form_line="990 I-8; EZ 1",
              on_990=Paths("CYContributionsGrantsAmt", "ContributionsGrantsCurrentYear"),
              on_ez=build_suffixed_paths("ContributionsGiftsGrantsEtc"),
              columns=("totcntrbgfts", "totcntrbs", "F9_01_REV_CONTR_TOT_CY",
                       "F9_01_REV_CONTR_TOT_CY_V2", "F9_01_REV_CONTR_TOT_CY_2",
                       "F9_08_REV_CONTR_TOT", "contributions and grants",
                       "total contributions", "CONT")),
        Paths("PYContributionsGrantsAmt", "ContributionsGrantsPriorYear"),
        ("F9_01_REV_CONTR_TOT_PY",)),
    *pair_with_prior_year(
        _line("program_revenue", description="Program service revenue.", form_line="990 I-9; EZ 2",
              on_990=Paths("CYProgramServiceRevenueAmt", "ProgramServiceRevenueCY"),
              on_ez=build_suffixed_paths("ProgramServiceRevenue"),
              columns=("totprgmrevnue", "prgmservrev", "F9_01_REV_PROG_TOT_CY",
                       "F9_08_REV_PROG_TOT_TOT", "program service revenue", "PROGREV")),
        Paths("PYProgramServiceRevenueAmt", "ProgramServiceRevenuePriorYear"),
        ("F9_01_REV_PROG_TOT_PY",)),
    *pair_with_prior_year(
        _line("investment_income", description="Investment income.", form_line="990 I-10; EZ 4",
              on_990=Paths("CYInvestmentIncomeAmt", "InvestmentIncomeCurrentYear"),
              on_ez=build_suffixed_paths("InvestmentIncome"),
              columns=("othrinvstinc", "F9_01_REV_INVEST_TOT_CY")),
        Paths("PYInvestmentIncomeAmt", "InvestmentIncomePriorYear"), ("F9_01_REV_INVEST_TOT_PY",)),
    *pair_with_prior_year(
        _line("other_revenue", description="Other revenue.", form_line="990 I-11; EZ 8",
              on_990=Paths("CYOtherRevenueAmt", "OtherRevenueCurrentYear"),
              on_ez=build_suffixed_paths("OtherRevenueTotal"),
              columns=("othrevnue", "F9_01_REV_OTH_CY")),
        Paths("PYOtherRevenueAmt", "OtherRevenuePriorYear"), ("F9_01_REV_OTH_PY",)),
    _line("dues", description="Membership dues, which an EZ reports apart from contributions.",
          form_line="EZ 3", on_ez=build_suffixed_paths("MembershipDues"),
          columns=("duesassesmnts", "membership_dues_assessments")),
    _line("sale_income", form_line="EZ 5c", on_ez=build_suffixed_paths("GainOrLossFromSaleOfAssets"),
          description="An EZ's net gain on sales of assets. On a 990 it is in `investment_income`.",
          columns=("gnsaleofastothr", "gain_loss_sales_other_assets")),
    _line("event_income", form_line="EZ 6d", on_ez=build_suffixed_paths("SpecialEventsNetIncomeLoss"),
          description="An EZ's net income from events. On a 990 it is in `other_revenue`.",
          columns=("F9_08_REV_OTH_EVNT_NET_TOT",)),
    _line("inventory_income", form_line="EZ 7c",
          description="An EZ's gross profit on inventory. On a 990 it is in `other_revenue`.",
          on_ez=Paths("GrossProfitLossSlsOfInvntryAmt", "GroProfitLossSalesOfInventory"),
          columns=("grsprft", "gross_profit_inventory_sales")),
    _line("government_grants", description="Government grants received.", form_line="990 VIII-1e",
          on_990=build_suffixed_paths("GovernmentGrants"), columns=("F9_08_REV_CONTR_GOVT_GRANT",)),
)

_EXPENSES = (
    *pair_with_prior_year(
        _total("expenses", description="Total expenses.", form_line="990 I-18; EZ 17",
               ez_may_omit=True,
               on_990=Paths("CYTotalExpensesAmt", "TotalExpensesCurrentYear"),
               on_ez=build_suffixed_paths("TotalExpenses"),
               columns=("totfuncexpns", "totexpns", "F9_01_EXP_TOT_CY", "F9_09_EXP_TOT_TOT",
                        "total expenses", "total functional expenses", "total expenditures",
                        "TotalExpensesCY", "EXPS")),
        Paths("PYTotalExpensesAmt", "TotalExpensesPriorYear"), ("F9_01_EXP_TOT_PY",)),
    *pair_with_prior_year(
        _line("grants_paid", description="Grants and similar amounts paid.",
              form_line="990 I-13; EZ 10",
              on_990=Paths("CYGrantsAndSimilarPaidAmt", "GrantsAndSimilarAmntsCY"),
              on_ez=build_suffixed_paths("GrantsAndSimilarAmountsPaid"),
              columns=("F9_01_EXP_GRANT_SIMILAR_CY",)),
        Paths("PYGrantsAndSimilarPaidAmt", "GrantsAndSimilarAmntsPriorYear"),
        ("F9_01_EXP_GRANT_SIMILAR_PY",)),
    *pair_with_prior_year(
        _line("salaries", description="Salaries, other pay and benefits.",
              form_line="990 I-15; EZ 12",
              on_990=Paths("CYSalariesCompEmpBnftPaidAmt", "SalariesEtcCurrentYear"),
              on_ez=Paths("SalariesOtherCompEmplBnftAmt", "SalariesOtherCompEmplBenefits"),
              columns=("F9_01_EXP_SAL_ETC_CY",)),
        Paths("PYSalariesCompEmpBnftPaidAmt", "SalariesEtcPriorYear"), ("F9_01_EXP_SAL_ETC_PY",)),
    Field("wages", "money",
          "Officers' pay, other wages and payroll taxes: the part of `salaries` that ProPublica "
          "and the 2012 extract have. Only from tables.", "990 IX-5, 7 and 10"),
    *pair_with_prior_year(
        _line("fundraising_fees", description="Professional fundraising fees.",
              form_line="990 I-16a",
              on_990=Paths("CYTotalProfFndrsngExpnsAmt", "TotalProfFundrsngExpCY"),
              columns=("profndraising", "professional_fundraising_fees",
                       "F9_01_EXP_PROF_FUNDR_TOT_CY", "FUNDFEES")),
        Paths("PYTotalProfFndrsngExpnsAmt", "TotalProfFundrsngExpPriorYear"),
        ("F9_01_EXP_PROF_FUNDR_TOT_PY",)),
    _line("fundraising_expenses", description="All fundraising expenses.", form_line="990 I-16b",
          on_990=Paths("CYTotalFundraisingExpenseAmt", "TotalFundrsngExpCurrentYear"),
          columns=("F9_01_EXP_FUNDR_TOT_CY",)),
    *(
        _line(name, description=description, form_line=f"990 IX-25({letter})",
              on_990=Paths(f"TotalFunctionalExpensesGrp/{cell}Amt",
                           f"TotalFunctionalExpenses/{cell}"), columns=columns)
        for name, description, letter, cell, columns in (
            ("functional_expenses", "Total functional expenses.", "A", "Total", ()),
            ("program_expenses", "Spending on programs.", "B", "ProgramServices",
             ("F9_09_EXP_TOT_PROG",)),
            ("admin_expenses", "Spending on management and general.", "C", "ManagementAndGeneral",
             ("F9_09_EXP_TOT_MGMT",)),
            ("functional_fundraising", "Spending on fundraising.", "D", "Fundraising",
             ("F9_09_EXP_TOT_FUNDR",)),
        )
    ),
    _line("depreciation", description="Depreciation and amortization.", form_line="990 IX-22",
          on_990=Paths("DepreciationDepletionGrp/TotalAmt", "DepreciationDepletion/Total"),
          columns=("deprcatndepletn", "depreciation_depletion", "F9_09_EXP_DEPREC_TOT")),
    _line("interest", description="Interest paid.", form_line="990 IX-20",
          on_990=Paths("InterestGrp/TotalAmt", "Interest/Total"),
          columns=("interestamt", "interest_expense", "F9_09_EXP_INT_TOT")),
    _line("other_changes", description="Other changes in net assets.", form_line="EZ 20",
          on_ez=build_suffixed_paths("OtherChangesInNetAssets"),
          columns=("othrchgsnetassetfnd", "other_changes_net_assets_fund_balances")),
)

_BALANCE_SHEET = (
    *pair_with_opening_balance(
        _total("assets", description="Total assets at the end of the period.",
               form_line="990 I-20; EZ 25", on_990=build_suffixed_paths("TotalAssetsEOY"),
               on_ez=build_closing_paths("Form990TotalAssetsGrp", "TotalAssets"),
               columns=("totassetsend", "F9_01_NAFB_ASSET_TOT_EOY", "F9_10_ASSET_TOT_EOY",
                        "total assets", "total_assets_eoy", "TotalAssetsBkEOY", "ASS_EOY")),
        ("F9_01_NAFB_ASSET_TOT_BOY", "F9_10_ASSET_TOT_BOY")),
    *pair_with_opening_balance(
        _total("liabilities", description="Total liabilities at the end of the period.",
               form_line="990 I-21; EZ 26", ez_may_omit=True,
               on_990=build_suffixed_paths("TotalLiabilitiesEOY"),
               on_ez=build_closing_paths("SumOfTotalLiabilitiesGrp", "SumOfTotalLiabilities|TotalLiabilities"),
               columns=("totliabend", "F9_01_NAFB_LIAB_TOT_EOY", "F9_10_LIAB_TOT_EOY",
                        "total liabilities", "total_liabilities_eoy", "TotalLiabilitiesBkEOY",
                        "LIAB_EOY")),
        ("F9_01_NAFB_LIAB_TOT_BOY", "F9_10_LIAB_TOT_BOY")),
    *pair_with_opening_balance(
        Field("net_assets", "money", "Net assets or fund balances at the end of the period.",
              "990 I-22; EZ 27", warning_minimum=0,
              on_990=build_suffixed_paths("NetAssetsOrFundBalancesEOY"),
              on_ez=build_closing_paths("NetAssetsOrFundBalancesGrp", "NetAssetsOrFundBalances"),
              columns=("totnetassetend", "totnetassetsend", "F9_01_NAFB_TOT_EOY",
                       "F9_10_NAFB_TOT_EOY", "total net assets", "total_net_assets_eoy",
                       "TotalNetAssetsBkEOY", "net assets, end of year", "FUNDBAL")),
        ("F9_01_NAFB_TOT_BOY", "F9_10_NAFB_TOT_BOY")),
    *pair_with_opening_balance(
        Field("rolled_net_assets", "money",
              "An EZ's net assets as Part I rolls them forward; can differ from `net_assets`.",
              "EZ 19 and 21", on_ez=build_suffixed_paths("NetAssetsOrFundBalancesEOY"),
              columns=("networthend",))),
    *pair_with_opening_balance(
        _line("cash", description="Cash; on an EZ, with savings and investments.",
              form_line="990 X-1; EZ 22",
              on_990=build_closing_paths("CashNonInterestBearingGrp", "CashNonInterestBearing"),
              on_ez=build_closing_paths("CashSavingsAndInvestmentsGrp", "CashSavingsAndInvestments"),
              columns=("nonintcashend", "noninterest_cash_eoy", "cash and cash equivalents",
                       "F9_10_ASSET_CASH_EOY", "F9_10_ASSET_CASH_SAVING_EOY")),
        ("F9_10_ASSET_CASH_BOY",)),
    *pair_with_opening_balance(
        _line("savings", description="Savings and temporary cash investments.", form_line="990 X-2",
              on_990=build_closing_paths("SavingsAndTempCashInvstGrp", "SavingsAndTempCashInvestments"),
              columns=("svngstempinvend", "savings_and_temp_investments_eoy",
                       "F9_10_ASSET_SAVING_EOY")),
        ("F9_10_ASSET_SAVING_BOY",)),
    *pair_with_opening_balance(
        _line("pledges", description="Pledges and grants receivable, net.",
              form_line="990 X-3",
              on_990=build_closing_paths("PledgesAndGrantsReceivableGrp", "PledgesAndGrantsReceivable"),
              columns=("pldgegrntrcvblend", "pledges_grants_receivable_eoy",
                       "F9_10_ASSET_PLEDGE_NET_EOY")),
        ("F9_10_ASSET_PLEDGE_NET_BOY",)),
    *pair_with_opening_balance(
        _line("receivables", description="Accounts receivable, net.",
              form_line="990 X-4",
              on_990=build_closing_paths("AccountsReceivableGrp", "AccountsReceivable"),
              columns=("accntsrcvblend", "accounts_receivable_eoy",
                       "F9_10_ASSET_ACC_NET_EOY")),
        ("F9_10_ASSET_ACC_NET_BOY",)),
    *pair_with_opening_balance(
        _line("public_securities", description="Publicly traded securities.", form_line="990 X-11",
              on_990=build_closing_paths("InvestmentsPubTradedSecGrp", "InvestmentsPubTradedSecurities"),
              columns=("invstmntsend", "investments_eoy", "F9_10_ASSET_INVEST_SEC_EOY")),
        ("F9_10_ASSET_INVEST_SEC_BOY",)),
    *pair_with_opening_balance(
        _line("other_securities", description="Other securities.", form_line="990 X-12",
              on_990=build_closing_paths("InvestmentsOtherSecuritiesGrp", "InvestmentsOtherSecurities"),
              columns=("invstmntsothrend", "investments_other_eoy",
                       "F9_10_ASSET_INVEST_SEC_OTH_EOY")),
        ("F9_10_ASSET_INVEST_SEC_OTH_BOY",)),
    *pair_with_opening_balance(
        _line("property", description="Land, buildings and equipment, net of depreciation.",
              form_line="990 X-10c; EZ 23",
              on_990=build_closing_paths("LandBldgEquipBasisNetGrp", "LandBuildingsEquipmentBasisNet"),
              on_ez=build_closing_paths("LandAndBuildingsGrp", "LandAndBuildings"),
              columns=("lndbldgsequipend", "land_bldg_equip_eoy", "F9_10_ASSET_LAND_BLDG_NET_EOY")),
        ("F9_10_ASSET_LAND_BLDG_NET_BOY",)),
    *pair_with_opening_balance(
        _line("payables", description="Accounts payable and accrued expenses.",
              form_line="990 X-17",
              on_990=build_closing_paths("AccountsPayableAccrExpnssGrp", "AccountsPayableAccruedExpenses"),
              columns=("accntspayableend", "accounts_payable_eoy",
                       "F9_10_LIAB_ACC_PAYABLE_EOY")),
        ("F9_10_LIAB_ACC_PAYABLE_BOY",)),
    *pair_with_opening_balance(
        _line("deferred_revenue", description="Revenue received but not yet earned.",
              form_line="990 X-19",
              on_990=build_closing_paths("DeferredRevenueGrp", "DeferredRevenue"),
              columns=("deferedrevnuend", "deferred_revenue_eoy",
                       "F9_10_LIAB_REV_DEFERRED_EOY")),
        ("F9_10_LIAB_REV_DEFERRED_BOY",)),
    *pair_with_opening_balance(
        _line("bonds", description="Tax-exempt bond liabilities.", form_line="990 X-20",
              on_990=build_closing_paths("TaxExemptBondLiabilitiesGrp", "TaxExemptBondLiabilities"),
              columns=("txexmptbndsend", "tax_exempt_bonds_eoy",
                       "F9_10_LIAB_TAX_EXEMPT_BOND_EOY", "BOND_EOY")),
        ("F9_10_LIAB_TAX_EXEMPT_BOND_BOY",)),
    *pair_with_opening_balance(
        _line("officer_loans", description="Loans from officers, directors and other insiders.",
              form_line="990 X-22",
              on_990=build_closing_paths("LoansFromOfficersDirectorsGrp", "LoansFromOfficersDirectors"),
              columns=("paybletoffcrsend", "payable_to_officers_eoy",
                       "F9_10_LIAB_LOAN_OFF_EOY")),
        ("F9_10_LIAB_LOAN_OFF_BOY",)),
    *pair_with_opening_balance(
        _line("secured_debt", description="Secured mortgages and notes.", form_line="990 X-23",
              on_990=build_closing_paths("MortgNotesPyblScrdInvstPropGrp", "MortNotesPyblSecuredInvestProp"),
              columns=("secrdmrtgsend", "secured_mortgages_eoy",
                       "F9_10_LIAB_MTG_NOTE_EOY", "MRTG_EOY")),
        ("F9_10_LIAB_MTG_NOTE_BOY",)),
    *pair_with_opening_balance(
        _line("unsecured_debt", description="Unsecured notes and loans.", form_line="990 X-24",
              on_990=build_closing_paths("UnsecuredNotesLoansPayableGrp", "UnsecuredNotesLoansPayable"),
              columns=("unsecurednotesend", "unsecured_notes_eoy", "F9_10_LIAB_NOTE_UNSEC_EOY")),
        ("F9_10_LIAB_NOTE_UNSEC_BOY",)),
    *pair_with_opening_balance(
        Field("unrestricted_net_assets", "money", "Net assets without donor restrictions.",
              "990 X-27",
              on_990=build_closing_paths("NoDonorRestrictionNetAssetsGrp|UnrestrictedNetAssetsGrp",
                             "UnrestrictedNetAssets"),
              columns=("unrstrctnetasstsend", "unrestricted_net_assets_eoy",
                       "net assets without donor restrictions", "F9_10_NAFB_UNRESTRICT_EOY")),
        ("F9_10_NAFB_UNRESTRICT_BOY",)),
)
# fmt: on

FIELDS: dict[str, Field] = {
    field.name: field
    for field in (*_FILER, *_RETURN, *_GOVERNANCE, *_REVENUE, *_EXPENSES, *_BALANCE_SHEET)
}
BALANCE_FIELDS = [field.name for field in _BALANCE_SHEET if not field.prior_of]
GOVERNANCE_FIELDS = [field.name for field in _GOVERNANCE]
TOTALS = ("revenue", "expenses", "assets", "liabilities")
ADDRESS = ["city", "state", "zip", "county"]
