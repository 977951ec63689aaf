"""NCCS's e-file tables, and the column that holds each field of a 990 and of a 990-EZ."""

from pulse990.schemas.fields import FIELDS, FORMS

COLLECTION = "nccs"
CREDIT = (
    "E-filed returns are from the tables of the Nonprofit Open Data Collective and the Urban "
    "Institute's National Center for Charitable Statistics (NCCS)."
)
KEY_COLUMN = "OBJECTID"

# By the number of the form's part, with which the table's own columns start: F9_01_...
TABLES = {
    "00": "F9-P00-T00-HEADER",
    "01": "F9-P01-T00-SUMMARY",
    "04": "F9-P04-T00-REQUIRED-SCHEDULES",
    "08": "F9-P08-T00-REVENUE",
    "09": "F9-P09-T00-EXPENSES",
    "10": "F9-P10-T00-BALANCE-SHEET",
    "11": "F9-P11-T00-ASSETS",
}
HEADER_PART = "00"
# These add only flags and one minor EZ line, so their absence is not reported.
OPTIONAL_PARTS = {"04", "11"}
# Only release v3_1 has its column.
OPTIONAL_FIELDS = {"subsection"}

# Spaces separate the names that different releases use; the first that a table has is read.
# fmt: off
_HEADER = {
    "ein": "ORG_EIN F9_00_ORG_EIN EIN2",
    "name": "ORG_NAME_L1 F9_00_ORG_NAME_L1",
    "name_line_2": "ORG_NAME_L2 F9_00_ORG_NAME_L2",
    "city": "F9_00_ORG_ADDR_CITY",
    "state": "F9_00_ORG_ADDR_STATE",
    "zip": "F9_00_ORG_ADDR_ZIP",
    "foreign_country": "F9_00_ORG_ADDR_CNTR",
    "form": "RETURN_TYPE F9_00_RETURN_TYPE",
    "period_begin": "F9_00_TAX_PERIOD_BEGIN_DATE TAX_PERIOD_BEGIN_DATE",
    "period_end": "F9_00_TAX_PERIOD_END_DATE TAX_PERIOD_END_DATE",
    "tax_year": "TAX_YEAR F9_00_TAX_YEAR",
    "filed_at": "F9_00_RETURN_TIME_STAMP RETURN_TIME_STAMP",
}
# Any other line is in the first F9_ column that its field declares.
_LINES = {
    "subsection": "F9_00_ORG_EXEMPT_TYPE",
    "amended": "F9_00_RETURN_AMENDED_X F9_00_FORM_AMENDED_RETURN_X RETURN_AMENDED_X",
    "initial_return": "F9_00_RETURN_INITIAL_X F9_00_FORM_INITIAL_RETURN_X",
    "final_return": "F9_00_RETURN_FINAL_X F9_00_FORM_FINAL_RETURN_X",
    "group_return": "F9_00_RETURN_GROUP_X F9_00_GROUP_RETURN_AFFIL_X RETURN_GROUP_X",
    "functional_expenses": "F9_09_EXP_TOT_TOT",
}
# The lines that an EZ has in another column than a 990.
_ON_EZ = {
    "ceased_operations": "F9_04_LTD_DOA_X",
    "contributions": "F9_01_REV_CONTR_TOT_CY_V2 F9_01_REV_CONTR_TOT_CY_2",
    "dues": "F9_08_REV_CONTR_MEMBSHIP_DUE",
    "investment_income": "F9_08_REV_OTH_INVEST_INCOME_TOT",
    "sale_income": "F9_08_REV_OTH_SALE_GAIN_NET_TOT",
    "event_income": "F9_08_REV_OTH_EVNT_NET_TOT",
    "inventory_income": "F9_08_REV_OTH_INV_NET_TOT",
    "other_revenue": "F9_08_REV_MISC_TOT_TOT",
    "other_changes": "F9_11_RECO_OTH_CHANGE_NAFB",
    "rolled_net_assets": "F9_01_NAFB_TOT_EOY",
    "assets": "F9_10_ASSET_TOT_EOY",
    "liabilities": "F9_10_LIAB_TOT_EOY",
    "net_assets": "F9_10_NAFB_TOT_EOY",
    "cash": "F9_10_ASSET_CASH_SAVING_EOY",
    "property": "F9_10_ASSET_LAND_BLDG_EOY",
}
# fmt: on

# The alternative names of one column. Its first name identifies it.
type Column = tuple[str, ...]


def _list_columns(form: str) -> dict[str, Column]:
    overrides = _LINES | (_ON_EZ if form == "990EZ" else {})
    columns = dict(_HEADER)
    for name, field in FIELDS.items():
        if field.get_paths(form):
            line = FIELDS[field.prior_of or name]
            declared = next((text for text in line.columns if text.startswith("F9_")), line.name)
            columns[name] = overrides.get(line.name, declared)
            if field.prior_of:
                columns[name] = columns[name].replace("_CY", "_PY").replace("_EOY", "_BOY")
    return {name: tuple(headings.split()) for name, headings in columns.items()}


COLUMNS_BY_FORM = {form: _list_columns(form) for form in FORMS}


def get_part(column: Column) -> str:
    """Return the key in `TABLES` of the table from which `column` is read."""
    return column[0][3:5] if column[0].startswith("F9_") else HEADER_PART


def list_part_columns(part: str) -> list[Column]:
    columns = {column for columns in COLUMNS_BY_FORM.values() for column in columns.values()}
    return [(KEY_COLUMN,), *sorted(column for column in columns if get_part(column) == part)]
