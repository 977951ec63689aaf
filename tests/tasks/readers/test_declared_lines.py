"""Every declared XML path, against returns that are written out independently of it."""

from datetime import UTC, date, datetime

import pytest

from pulse990.schemas.fields import FIELDS
from pulse990.tasks.readers.returns import read_xml_files
from tests.support import write_file

# Each line is an element name of 2013 on, its name before that, and the field that it must give.
FLAGS = """
AmendedReturnInd AmendedReturn amended
InitialReturnInd InitialReturn initial_return
FinalReturnInd TerminatedReturn final_return
Organization501c3Ind Organization501c3 is_501c3
"""
FORM_FLAGS = {
    "990": """
IndependentAuditFinclStmtInd IndependentAuditFinancialStmt is_audited
ConsolidatedAuditFinclStmtInd ConsolidatedAuditFinancialStmt has_consolidated_audit
TerminateOperationsInd Terminated ceased_operations
PartialLiquidationInd PartialLiquidation disposed_of_assets
""",
    "990EZ": "OrganizationDissolvedEtcInd OrganizationDissolvedEtc ceased_operations",
}
AMOUNTS = {
    "990": """
FormationYr YearFormation formation_year
VotingMembersGoverningBodyCnt NbrVotingMembersGoverningBody board_size
VotingMembersIndependentCnt NbrIndependentVotingMembers independent_board_size
TotalEmployeeCnt TotalNbrEmployees employees
TotalVolunteersCnt TotalNbrVolunteers volunteers
PYContributionsGrantsAmt ContributionsGrantsPriorYear prior_contributions
CYContributionsGrantsAmt ContributionsGrantsCurrentYear contributions
PYProgramServiceRevenueAmt ProgramServiceRevenuePriorYear prior_program_revenue
CYProgramServiceRevenueAmt ProgramServiceRevenueCY program_revenue
PYInvestmentIncomeAmt InvestmentIncomePriorYear prior_investment_income
CYInvestmentIncomeAmt InvestmentIncomeCurrentYear investment_income
PYOtherRevenueAmt OtherRevenuePriorYear prior_other_revenue
CYOtherRevenueAmt OtherRevenueCurrentYear other_revenue
PYTotalRevenueAmt TotalRevenuePriorYear prior_revenue
CYTotalRevenueAmt TotalRevenueCurrentYear revenue
PYGrantsAndSimilarPaidAmt GrantsAndSimilarAmntsPriorYear prior_grants_paid
CYGrantsAndSimilarPaidAmt GrantsAndSimilarAmntsCY grants_paid
PYSalariesCompEmpBnftPaidAmt SalariesEtcPriorYear prior_salaries
CYSalariesCompEmpBnftPaidAmt SalariesEtcCurrentYear salaries
PYTotalProfFndrsngExpnsAmt TotalProfFundrsngExpPriorYear prior_fundraising_fees
CYTotalProfFndrsngExpnsAmt TotalProfFundrsngExpCY fundraising_fees
CYTotalFundraisingExpenseAmt TotalFundrsngExpCurrentYear fundraising_expenses
PYTotalExpensesAmt TotalExpensesPriorYear prior_expenses
CYTotalExpensesAmt TotalExpensesCurrentYear expenses
TotalAssetsBOYAmt TotalAssetsBOY prior_assets
TotalAssetsEOYAmt TotalAssetsEOY assets
TotalLiabilitiesBOYAmt TotalLiabilitiesBOY prior_liabilities
TotalLiabilitiesEOYAmt TotalLiabilitiesEOY liabilities
NetAssetsOrFundBalancesBOYAmt NetAssetsOrFundBalancesBOY prior_net_assets
NetAssetsOrFundBalancesEOYAmt NetAssetsOrFundBalancesEOY net_assets
GovernmentGrantsAmt GovernmentGrants government_grants
""",
    "990EZ": """
ContributionsGiftsGrantsEtcAmt ContributionsGiftsGrantsEtc contributions
ProgramServiceRevenueAmt ProgramServiceRevenue program_revenue
MembershipDuesAmt MembershipDues dues
InvestmentIncomeAmt InvestmentIncome investment_income
GainOrLossFromSaleOfAssetsAmt GainOrLossFromSaleOfAssets sale_income
SpecialEventsNetIncomeLossAmt SpecialEventsNetIncomeLoss event_income
GrossProfitLossSlsOfInvntryAmt GroProfitLossSalesOfInventory inventory_income
OtherRevenueTotalAmt OtherRevenueTotal other_revenue
TotalRevenueAmt TotalRevenue revenue
GrantsAndSimilarAmountsPaidAmt GrantsAndSimilarAmountsPaid grants_paid
SalariesOtherCompEmplBnftAmt SalariesOtherCompEmplBenefits salaries
TotalExpensesAmt TotalExpenses expenses
NetAssetsOrFundBalancesBOYAmt NetAssetsOrFundBalancesBOY prior_rolled_net_assets
OtherChangesInNetAssetsAmt OtherChangesInNetAssets other_changes
NetAssetsOrFundBalancesEOYAmt NetAssetsOrFundBalancesEOY rolled_net_assets
""",
}
# Groups with an opening and a closing balance.
BALANCES = {
    "990": """
CashNonInterestBearingGrp CashNonInterestBearing cash
SavingsAndTempCashInvstGrp SavingsAndTempCashInvestments savings
PledgesAndGrantsReceivableGrp PledgesAndGrantsReceivable pledges
AccountsReceivableGrp AccountsReceivable receivables
AccountsPayableAccrExpnssGrp AccountsPayableAccruedExpenses payables
DeferredRevenueGrp DeferredRevenue deferred_revenue
LoansFromOfficersDirectorsGrp LoansFromOfficersDirectors officer_loans
LandBldgEquipBasisNetGrp LandBuildingsEquipmentBasisNet property
InvestmentsPubTradedSecGrp InvestmentsPubTradedSecurities public_securities
InvestmentsOtherSecuritiesGrp InvestmentsOtherSecurities other_securities
TaxExemptBondLiabilitiesGrp TaxExemptBondLiabilities bonds
MortgNotesPyblScrdInvstPropGrp MortNotesPyblSecuredInvestProp secured_debt
UnsecuredNotesLoansPayableGrp UnsecuredNotesLoansPayable unsecured_debt
NoDonorRestrictionNetAssetsGrp UnrestrictedNetAssets unrestricted_net_assets
""",
    "990EZ": """
CashSavingsAndInvestmentsGrp CashSavingsAndInvestments cash
LandAndBuildingsGrp LandAndBuildings property
Form990TotalAssetsGrp TotalAssets assets
SumOfTotalLiabilitiesGrp SumOfTotalLiabilities liabilities
NetAssetsOrFundBalancesGrp NetAssetsOrFundBalances net_assets
""",
}
ONLY_ON_990 = {
    "current": """<GroupReturnForAffiliatesInd>true</GroupReturnForAffiliatesInd>
<InterestGrp><TotalAmt>1</TotalAmt><ProgramServicesAmt>9</ProgramServicesAmt></InterestGrp>
<DepreciationDepletionGrp><TotalAmt>2</TotalAmt></DepreciationDepletionGrp>
<TotalFunctionalExpensesGrp><TotalAmt>3</TotalAmt><ProgramServicesAmt>4</ProgramServicesAmt>
<ManagementAndGeneralAmt>5</ManagementAndGeneralAmt><FundraisingAmt>6</FundraisingAmt>
</TotalFunctionalExpensesGrp>""",
    "legacy": """<GroupReturnForAffiliates>1</GroupReturnForAffiliates>
<Interest><Total>1</Total><ProgramServices>9</ProgramServices></Interest>
<DepreciationDepletion><Total>2</Total></DepreciationDepletion>
<TotalFunctionalExpenses><Total>3</Total><ProgramServices>4</ProgramServices>
<ManagementAndGeneral>5</ManagementAndGeneral><Fundraising>6</Fundraising>
</TotalFunctionalExpenses>""",
}
EXPECTED_ON_990 = {
    "group_return": True,
    "interest": 1,
    "depreciation": 2,
    "functional_expenses": 3,
    "program_expenses": 4,
    "admin_expenses": 5,
    "functional_fundraising": 6,
}
SUBSECTION = {
    "current": '<Organization501cInd organization501cTypeTxt="7">X</Organization501cInd>',
    "legacy": '<Organization501c typeOf501cOrganization="7">X</Organization501c>',
}
HEADERS = {
    "current": """<ReturnTs>2012-01-02T03:00:00Z</ReturnTs>
<TaxPeriodEndDt>2011-06-30</TaxPeriodEndDt><ReturnTypeCd>{form}</ReturnTypeCd>
<TaxPeriodBeginDt>2010-07-01</TaxPeriodBeginDt><TaxYr>2010</TaxYr><Filer><EIN>001234567</EIN>
<BusinessName><BusinessNameLine1Txt>ELM</BusinessNameLine1Txt>
<BusinessNameLine2Txt>TRUST</BusinessNameLine2Txt></BusinessName>{address}</Filer>""",
    "legacy": """<Timestamp>2012-01-02T03:00:00Z</Timestamp>
<TaxPeriodEndDate>2011-06-30</TaxPeriodEndDate><ReturnType>{form}</ReturnType>
<TaxPeriodBeginDate>2010-07-01</TaxPeriodBeginDate><TaxYear>2010</TaxYear><Filer>
<EIN>001234567</EIN><Name><BusinessNameLine1>ELM</BusinessNameLine1>
<BusinessNameLine2>TRUST</BusinessNameLine2></Name>{address}</Filer>""",
}
EXPECTED_IN_HEADER = {
    "ein": "001234567",
    "name": "ELM TRUST",
    "filed_at": datetime(2012, 1, 2, 3, tzinfo=UTC),
    "period_begin": date(2010, 7, 1),
    "period_end": date(2011, 6, 30),
    "tax_year": 2010,
    "year": 2011,
}
ADDRESSES = {
    ("current", "US"): "<USAddress><CityNm>ROME</CityNm><StateAbbreviationCd>NY"
    "</StateAbbreviationCd><ZIPCd>13440</ZIPCd></USAddress>",
    ("legacy", "US"): "<USAddress><City>ROME</City><State>NY</State><ZIPCode>13440</ZIPCode>"
    "</USAddress>",
    ("current", "foreign"): "<ForeignAddress><CityNm>ROME</CityNm><ProvinceOrStateNm>LAZIO"
    "</ProvinceOrStateNm><CountryCd>IT</CountryCd><ForeignPostalCd>00118</ForeignPostalCd>"
    "</ForeignAddress>",
    ("legacy", "foreign"): "<ForeignAddress><City>ROME</City><ProvinceOrState>LAZIO"
    "</ProvinceOrState><Country>IT</Country><PostalCode>00118</PostalCode></ForeignAddress>",
}
EXPECTED_ADDRESSES = {
    "US": {"state": "NY", "zip": "13440"},
    "foreign": {
        "foreign_province": "LAZIO",
        "foreign_country": "IT",
        "foreign_postal_code": "00118",
    },
}


def build_body(form, era):
    """Return the form's XML, with a distinct value on each line, and the expected fields."""

    def list_lines(text):
        lines = map(str.split, text.strip().splitlines())
        return [(legacy if era == "legacy" else tag, name) for tag, legacy, name in lines]

    body, expected, suffix = SUBSECTION[era], {"subsection": 7}, "Amt" * (era == "current")
    for tag, name in list_lines(FLAGS) + list_lines(FORM_FLAGS[form]):
        body += f"<{tag}>X</{tag}>"
        expected[name] = True
    for value, (tag, name) in enumerate(list_lines(AMOUNTS[form]), 100):
        body += f"<{tag}>{value}</{tag}>"
        expected[name] = value
    for value, (tag, name) in enumerate(list_lines(BALANCES[form]), 200):
        body += f"<{tag}><BOY{suffix}>{-value}</BOY{suffix}><EOY{suffix}>{value}</EOY{suffix}>"
        body += f"</{tag}>"
        expected |= {f"prior_{name}": -value, name: value}
    if form == "990":
        return body + ONLY_ON_990[era], expected | EXPECTED_ON_990
    return body, expected


def read_fields(tmp_path, form, era, body, country="US"):
    header = HEADERS[era].format(form=form, address=ADDRESSES[era, country])
    content = (
        f"<Return><ReturnHeader>{header}</ReturnHeader>"
        f"<ReturnData><IRS{form}>{body}</IRS{form}></ReturnData></Return>"
    )
    path = str(write_file(tmp_path / "a.xml", content))
    (part,) = read_xml_files("a", {path: path})
    (row,) = part["filings"].to_pylist()
    return {name: value for name, value in row.items() if name in FIELDS and value is not None}


@pytest.mark.parametrize("country", EXPECTED_ADDRESSES)
@pytest.mark.parametrize("era", HEADERS)
@pytest.mark.parametrize("form", AMOUNTS)
def test_every_declared_line_is_read(tmp_path, form, era, country):
    body, expected = build_body(form, era)
    assert expected.keys() == {name for name, field in FIELDS.items() if field.get_paths(form)}
    expected |= EXPECTED_IN_HEADER | EXPECTED_ADDRESSES[country] | {"form": form, "city": "ROME"}
    assert read_fields(tmp_path, form, era, body, country) == expected


@pytest.mark.parametrize(
    ("form", "era", "tag", "earlier_tag"),
    [
        ("990", "current", "NoDonorRestrictionNetAssetsGrp", "UnrestrictedNetAssetsGrp"),
        ("990", "legacy", "TerminatedReturn", "TerminationReturn"),
        ("990EZ", "legacy", "SumOfTotalLiabilities", "TotalLiabilities"),
    ],
)
def test_earlier_element_name_of_the_same_era_is_read(tmp_path, form, era, tag, earlier_tag):
    body, expected = build_body(form, era)
    actual = read_fields(tmp_path, form, era, body.replace(tag, earlier_tag))
    assert expected.items() <= actual.items()
