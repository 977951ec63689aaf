"""Table columns that are not stored, but from which stored fields are derived."""

from typing import NamedTuple

from pulse990.schemas.field import Field


class LineSum(NamedTuple):
    """The parts of one Form 990 line. A row that lacks a `required` part has no sum."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


# The form line and the headings of each part.
# fmt: off
_AMOUNTS = {
    "interest_and_dividends": ("VIII-3", "invstmntinc", "F9_08_REV_OTH_INVEST_INCOME_TOT",
                               "INVINC"),
    "bond_proceeds_income": ("VIII-4", "txexmptbndsproceeds", "tax_exempt_bonds_proceeds",
                             "F9_08_REV_OTH_INVEST_BOND_TOT"),
    "royalties_income": ("VIII-5", "royaltsinc", "F9_08_REV_OTH_ROY_TOT"),
    "net_rental_income": ("VIII-6d", "netrntlinc", "F9_08_REV_OTH_RENT_NET_TOT", "NETRENT"),
    "net_gain_loss_sales": ("VIII-7d", "netgnls", "F9_08_REV_OTH_SALE_GAIN_NET_TOT"),
    "net_income_fundraising_events": ("VIII-8c", "netincfndrsng", "F9_08_REV_OTH_FUNDR_NET_TOT"),
    "net_income_gaming_activities": ("VIII-9c", "netincgaming", "F9_08_REV_OTH_GAMING_NET_TOT"),
    "net_income_inventory_sales": ("VIII-10c", "netincsales", "F9_08_REV_OTH_INV_NET_TOT",
                                   "GRPROF"),
    "other_revenue_total_11e": ("VIII-11e", "miscrevtot11e", "F9_08_REV_MISC_TOT_TOT", "OTHINC"),
    "grants_to_govt": ("IX-1", "grntstogovt", "F9_09_EXP_GRANT_US_ORG_TOT"),
    "grants_to_individuals": ("IX-2", "grnsttoindiv", "F9_09_EXP_GRANT_US_INDIV_TOT"),
    "grants_to_foreign_govt": ("IX-3", "grntstofrgngovt", "F9_09_EXP_GRANT_FRGN_TOT"),
    "compensation_current_officers": ("IX-5", "compnsatncurrofcr", "F9_09_EXP_COMP_DTK_TOT"),
    "compensation_disqualified_persons": ("IX-6", "compnsatnandothr",
                                          "F9_09_EXP_COMP_DSQ_PERS_TOT"),
    "other_salaries_wages": ("IX-7", "othrsalwages", "F9_09_EXP_OTH_SAL_WAGE_TOT"),
    "pension_plan_contributions": ("IX-8", "pensionplancontrb", "F9_09_EXP_PENSION_CONTR_TOT"),
    "other_employee_benefits": ("IX-9", "othremplyeebenef", "F9_09_EXP_OTH_EMPL_BEN_TOT"),
    "payroll_taxes": ("IX-10", "payrolltx", "F9_09_EXP_PAYROLL_TAX_TOT"),
}
_WAGES = ("compensation_current_officers", "other_salaries_wages", "payroll_taxes")

SUMS_ON_990 = {
    "investment_income": LineSum(("interest_and_dividends",),
                                 ("bond_proceeds_income", "net_gain_loss_sales")),
    "other_revenue": LineSum(("other_revenue_total_11e", "net_rental_income",
                              "net_income_fundraising_events", "net_income_inventory_sales"),
                             ("royalties_income", "net_income_gaming_activities")),
    "grants_paid": LineSum(("grants_to_govt", "grants_to_individuals", "grants_to_foreign_govt")),
    "wages": LineSum(_WAGES),
    "salaries": LineSum((*_WAGES, "compensation_disqualified_persons",
                         "pension_plan_contributions", "other_employee_benefits")),
}
# fmt: on

# A table of both forms puts these EZ lines in the column of the corresponding 990 part.
PARTS_ON_EZ = {
    "investment_income": "interest_and_dividends",
    "sale_income": "net_gain_loss_sales",
    "event_income": "net_income_fundraising_events",
    "inventory_income": "net_income_inventory_sales",
    "other_revenue": "other_revenue_total_11e",
}

_OTHERS = (
    Field(
        "liquidated_terminated_cd",
        "flag",
        "Dissolved, or disposed of a significant share of assets.",
        "EZ 36",
        columns=("contractioncd", "F9_04_LTD_DOA_X"),
    ),
    Field("units", "text", "The unit of the row's amounts.", columns=("unit", "scale")),
)

PART_FIELDS = {
    name: Field(name, "money", "A part of a line.", f"990 {line}", columns=tuple(headings))
    for name, (line, *headings) in _AMOUNTS.items()
} | {field.name: field for field in _OTHERS}
