"""Writes a reviewed portfolio as a workbook with a summary sheet, or as CSV or Parquet."""

from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from pulse990.schemas.columns import DOLLARS, MONTHS, PORTFOLIO, SHARE, TEXT, YEAR, Column
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.export.files import require_table_suffix, write_table
from pulse990.tasks.score.portfolio import Portfolio
from pulse990.tasks.score.records import convert_to_records
from pulse990.tasks.storage.outputs import write_atomically

if TYPE_CHECKING:
    from xlsxwriter import Workbook

_RISK_COLORS = {"insolvent": "#E6B8B7", "high": "#F8D7C4", "elevated": "#FFF2CC", "low": "#E2EFDA"}
_TYPE_FORMATS = {
    bool: '"TRUE";;"FALSE"',
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm",
    time: "hh:mm",
    timedelta: "[h]:mm",
}
_MAX_COLUMN_WIDTH = 40


def write_portfolio(portfolio: Portfolio, output_path: Path) -> None:
    if require_table_suffix(output_path) != ".xlsx":
        columns = {name: _convert_to_arrow(column) for name, column in portfolio.table.items()}
        write_table(pa.table(columns), "portfolio", output_path)
        return
    from pulse990.tasks.export.workbook import add_definitions_sheet, create_workbook

    with write_atomically(output_path) as temporary_path, create_workbook(temporary_path) as book:
        _add_review_sheet(book, portfolio)
        _add_summary_sheet(book, portfolio)
        add_definitions_sheet(book, {name: PORTFOLIO[name] for name in portfolio.review})


def list_cautions(portfolio: Portfolio) -> list[str]:
    """Return what a reader of the totals must know."""
    review = portfolio.review
    grantees = review.dropna(subset="matched_ein").drop_duplicates("matched_ein")
    unscored_counts = review.match[~review.match.isin(["scored", "total row"])].value_counts()
    cautions = ["The model learnt from simulated filings."] * portfolio.is_simulated
    if grantees.p_distressed.isna().any():
        cautions.append("The published model forecasts only deficits, so it gives no risk levels.")
    if len(unscored_counts):
        causes = ", ".join(f"{count:,} {match}" for match, count in unscored_counts.items())
        cautions.append(
            f"Rows without a score: {causes}. That does not mean that they are healthy."
        )
    counts = {
        "Scored grantees that are final, revoked or overdue": grantees.filing_status != "active",
        "Rows whose name does not resemble that of their EIN": review.match_note.str.startswith(
            "Check the EIN"
        ),
        "Runways on all net assets, as spendable reserves are unknown": (
            grantees.runway_uses_gap & grantees.runway_months.notna()
        ),
    }
    cautions += [f"{label}: {mask.sum():,}." for label, mask in counts.items() if mask.any()]
    if count := portfolio.unreadable_grant_count:
        cautions.append(
            f"Not counted: {format_count(count, 'grant')} that could not be read as an amount."
        )
    if len(grantees):
        cautions.append(
            f"The median filing is {grantees.filing_age_months.median():.0f} months old."
        )
    return cautions


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    """A column of mixed types becomes text."""
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        return pa.array(column.astype("str"), from_pandas=True)


def _convert_plain_integer(cell: Any) -> Any:
    is_integer = isinstance(cell, str) and cell.isascii() and cell.removeprefix("-").isdigit()
    return int(cell) if is_integer and len(cell) < 16 and str(int(cell)) == cell else cell


def _add_review_sheet(book: Workbook, portfolio: Portfolio) -> None:
    from pulse990.tasks.export.workbook import add_sheet, fit_row_height, write_cells

    grantees, review = portfolio.grantees, portfolio.review
    # An EIN that the user stored as a number keeps its leading zeros.
    role_formats = {"grant": DOLLARS, "ein": "00-0000000"}
    number_formats = {
        index: role_formats.get(role, "General") for role, index in grantees.column_indices.items()
    }
    columns = []
    for index, heading in enumerate(grantees.headings):
        width = max(len(str(row[index] or "")) for row in grantees.rows)
        number_format = number_formats.get(index, "General")
        columns.append(Column(heading, "", number_format, min(max(width, 11), _MAX_COLUMN_WIDTH)))
    own_headings = {heading.casefold() for heading in grantees.headings}
    for column in map(PORTFOLIO.__getitem__, review):
        is_taken = column.heading.casefold() in own_headings
        columns.append(column._replace(heading=column.heading + " (pulse990)" * is_taken))
    sheet = add_sheet(book, "Portfolio", columns, len(review))
    name_index = grantees.column_indices.get("name", 0)
    sheet.freeze_panes(1, frozen_count := name_index + 1 if name_index < 3 else 1)
    sheet.repeat_columns(0, frozen_count - 1)
    sheet.set_print_scale(60)

    def create_format(number_format: str) -> Any:
        return book.add_format(
            {
                "num_format": number_format,
                "valign": "top",
                "indent": int(number_format == TEXT),
                "text_wrap": True,
                "border": 1,
                "border_color": "#DDE2E6",
            }
        )

    column_formats = [create_format(column.number_format) for column in columns]
    type_formats = {cell_type: create_format(text) for cell_type, text in _TYPE_FORMATS.items()}
    ein_index = grantees.column_indices.get("ein")
    for row_index, (cells, record) in enumerate(
        zip(grantees.rows, convert_to_records(review), strict=True), 1
    ):
        values = [
            cell if index == ein_index else _convert_plain_integer(cell)
            for index, cell in enumerate(cells)
        ]
        values += record.values()
        formats = (
            type_formats.get(type(value), default)
            for value, default in zip(values, column_formats, strict=True)
        )
        fit_row_height(sheet, row_index, values, (column.width for column in columns))
        for index, cell_format in enumerate(column_formats):
            sheet.write_blank(row_index, index, None, cell_format)
        write_cells(sheet, row_index, values, formats)
    risk_index = len(grantees.headings) + list(review).index("risk_level")
    for level, color in _RISK_COLORS.items():
        rule = {
            "type": "cell",
            "criteria": "==",
            "value": f'"{level}"',
            "format": book.add_format({"bg_color": color}),
        }
        sheet.conditional_format(1, risk_index, len(review), risk_index, rule)


def _add_summary_sheet(book: Workbook, portfolio: Portfolio) -> None:
    from pulse990.tasks.export.summary_sheet import SummarySheet

    sheet = SummarySheet(book, "Portfolio review", [38, 12, 12, 14, 12, 12, 66])
    sheet.add_paragraph(
        f"From IRS Form 990 filings and the forecast published on {portfolio.run_date:%B %d, %Y} "
        f"(run {portfolio.run_id}). A screening aid, not a verdict."
    )
    sheet.add_heading("By risk level")
    totals = portfolio.totals
    headings = {"Risk level": TEXT, "Rows": "#,##0", "Grantees": "#,##0"}
    headings |= {"Grants": DOLLARS, "Share of grants": SHARE} if portfolio.has_grants else {}
    labeled = pd.concat([totals, totals.sum(min_count=1).to_frame("total").T]).rename(
        index=str.capitalize
    )
    rows = [list(record.values()) for record in convert_to_records(labeled.reset_index())]
    sheet.add_table(headings, rows, has_total=True)
    sheet.add_heading("Reading these totals")
    for text in [
        f"Risk level: {PORTFOLIO['risk_level'].description}",
        "Distress is insolvency, or a fall of more than a quarter in net assets.",
        *list_cautions(portfolio),
    ]:
        sheet.add_paragraph(text)

    if len(priorities := select_priority_grantees(portfolio)):
        sheet.add_heading("Grantees to look at first")
        headings = {
            "Grantee": TEXT,
            "Risk level": TEXT,
            "Chance of distress": SHARE,
            "Grants": DOLLARS,
        }
        headings |= {"Runway, months": MONTHS, "Latest year": YEAR, "Reasons": TEXT}
        sheet.add_table(
            headings, (list(record.values()) for record in convert_to_records(priorities))
        )


def select_priority_grantees(portfolio: Portfolio) -> pd.DataFrame:
    """Return the grantees that are insolvent, at high risk or inactive, the riskiest first."""
    review = portfolio.review.reindex(columns=list(PORTFOLIO)).dropna(subset="matched_ein")
    is_inactive = review.filing_status != "active"
    review = review.assign(
        filed_name=review.filed_name.fillna(review.matched_ein),
        grant_amount=review.grant_amount.groupby(review.matched_ein).transform("sum", min_count=1),
        is_insolvent=review.risk_level == "insolvent",
        reasons=review.reasons.mask(is_inactive, review.match_note + " " + review.reasons),
    )
    review = review[review.risk_level.isin(["insolvent", "high"]) | is_inactive]
    review = review.drop_duplicates("matched_ein").sort_values(
        ["is_insolvent", "p_distressed"], ascending=False
    )
    names = ["filed_name", "risk_level", "p_distressed", "grant_amount", "runway_months"]
    return review[[*names, "latest_year", "reasons"]]
