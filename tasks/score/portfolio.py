"""Puts the published forecast beside each row of a funder's table of grantees."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from pulse990.schemas.columns import PORTFOLIO, RANGES
from pulse990.schemas.features import compute_ratio
from pulse990.schemas.outcomes import RISK_LEVELS
from pulse990.tasks.readers.grantees import GranteeTable, read_grantee_table
from pulse990.tasks.readers.grants import parse_grants
from pulse990.tasks.score.filing_changes import describe_filing_changes
from pulse990.tasks.score.fiscal_years import compute_filing_age_months, get_current_fiscal_years
from pulse990.tasks.score.name_search import NameIndex
from pulse990.tasks.score.names import are_similar_names
from pulse990.tasks.score.published import PublishedResults, read_history
from pulse990.tasks.score.quality_notes import STATUS_NOTES
from pulse990.tasks.score.unscored import find_rejection_reasons
from pulse990.tasks.storage.workspace import WorkspacePaths

NOT_SCORED = "not scored"

_RENAMED_COLUMNS = {"name": "filed_name", "status": "filing_status", "year": "latest_year"}
_GRANT_COLUMNS = ["grant_amount", "grant_share", "grantee_share"]
_WHOLE_NUMBERS = ["latest_year", "forecast_year", "previous_year", "current_fiscal_year", *RANGES]
_WHOLE_NUMBERS += ["filing_age_months", "revenue", "expenses", "gap", "gap_change"]
_WHOLE_NUMBERS += ["revenue_p50_current"]


@dataclass(frozen=True)
class Portfolio:
    grantees: GranteeTable
    # The columns of `PORTFOLIO`, with one row for each of `grantees.rows`.
    review: pd.DataFrame
    # By risk level, then `NOT_SCORED`: `row_count`, `grantee_count`, and with grants
    # `grant_amount` and `share_of_grants`. Total rows of the user's table are left out.
    totals: pd.DataFrame
    unreadable_grant_count: int
    run_id: str
    run_date: date
    is_simulated: bool

    @property
    def has_grants(self) -> bool:
        return "grant" in self.grantees.column_indices

    @property
    def table(self) -> pd.DataFrame:
        """The user's columns, then the review's. One whose name is taken gets `pulse990_`."""
        own = pd.DataFrame(self.grantees.rows, columns=self.grantees.headings, dtype=object)
        names = {}
        taken = {heading.casefold() for heading in own}
        for name in self.review:
            names[name] = name
            while names[name] in taken:
                names[name] = f"pulse990_{names[name]}"
        return own.convert_dtypes().join(self.review.rename(columns=names))


def review_portfolio(
    workspace: WorkspacePaths, path: Path, columns: Mapping[str, str]
) -> Portfolio:
    results = PublishedResults.load(workspace)
    run, grantees = results.require_run(), read_grantee_table(path, columns)
    grants = parse_grants(grantees, str(path))
    scores, unscored_eins = _read_scores(results, set(grants.ein.dropna()))
    review = scores.reindex(grants.ein).reset_index(drop=True)
    review = review.join(_explain_matches(results, grants, review, unscored_eins))

    amounts = grants.grant.mask(grants.is_total)
    revenue = review.annual_revenue.astype(float)
    grantee_amounts = amounts.astype(float).groupby(grants.ein).transform("sum", min_count=1)
    review = review.assign(
        matched_ein=grants.ein.where(review.match == "scored"),
        grant_amount=amounts,
        grant_share=compute_ratio(amounts.astype(float), revenue),
        grantee_share=compute_ratio(grantee_amounts, revenue),
    )
    has_grants = "grant" in grantees.column_indices
    names = [name for name in PORTFOLIO if has_grants or name not in _GRANT_COLUMNS]
    review = review[names].astype(
        dict.fromkeys(_WHOLE_NUMBERS, "Int64") | {"runway_uses_gap": "boolean"}
    )
    return Portfolio(
        grantees,
        review,
        _sum_by_risk_level(review, grants),
        int((grants.grant_text.notna() & grants.grant.isna() & ~grants.is_total).sum()),
        run.id,
        run.started.date(),
        results.is_model_simulated,
    )


def _read_scores(results: PublishedResults, eins: set[str]) -> tuple[pd.DataFrame, set[str]]:
    """Return the review's columns by EIN, and the EINs that have filings but no score."""
    tables, filed_eins = [], set[str]()
    panels = results.iterate_panels()
    while eins - filed_eins and (directory := next(panels, None)):
        history = read_history(directory, sorted(eins - filed_eins))
        filed_eins.update(history.ein)
        if len(history) and len(scores := results.read_scores(directory, history)):
            tables.append(_add_forecasts(scores, history, results.read_forecasts(scores)))
    if not tables:
        names = [*PORTFOLIO, "annual_revenue"]
        return pd.DataFrame(columns=names).drop(
            columns=["match", "match_note", "suggestions"]
        ), filed_eins
    table = pd.concat(tables)
    return table, filed_eins.difference(table.index)


def _add_forecasts(
    scores: pd.DataFrame, history: pd.DataFrame, forecasts: pd.DataFrame
) -> pd.DataFrame:
    today = date.today()
    table = scores.assign(
        filing_age_months=compute_filing_age_months(scores, today),
        current_fiscal_year=get_current_fiscal_years(scores, today),
    )
    by_year = forecasts.set_index(["ein", "forecast_year"])
    current = by_year[["p_distressed", "revenue_p50"]].add_suffix("_current")
    table = table.join(by_year[list(RANGES)], on=["ein", "forecast_year"])
    table = table.join(current, on=["ein", "current_fiscal_year"]).set_index("ein")
    changes = describe_filing_changes(history[history.year <= history.ein.map(table.year)])
    return table.join(changes).rename(columns=_RENAMED_COLUMNS)


def _explain_matches(
    results: PublishedResults, grants: pd.DataFrame, review: pd.DataFrame, unscored_eins: set[str]
) -> pd.DataFrame:
    is_scored = review.latest_year.notna()
    absent_eins = set(grants.ein[~is_scored].dropna()) - unscored_eins
    rejection_reasons = find_rejection_reasons(results.workspace, results.catalog, absent_eins)
    name_index = NameIndex(next(results.iterate_panels(), None))

    def classify(row: Any) -> tuple[str, str]:
        if row.is_total:
            return "total row", "It sums other rows, so it is not counted."
        if pd.isna(row.ein_text):
            return "no EIN", "The row has no EIN, and a name alone is never matched."
        if pd.isna(row.ein):
            return "invalid EIN", f"{row.ein_text!r} is not an EIN, which has nine digits."
        if row.ein in unscored_eins:
            return (
                "no score",
                "Its filings changed after the published run. The next run scores it.",
            )
        if reason := rejection_reasons.get(row.ein):
            return "no score", f"Its filing was rejected ({reason})."
        if row.ein in absent_eins:
            return "not in the lake", (
                "The lake has no Form 990 or 990-EZ for this EIN. It may file a 990-N or 990-PF, "
                "be in a source not yet read, or be mistyped."
            )
        return "scored", STATUS_NOTES.get(row.filing_status, "")

    explanations = []
    for row in grants.join(review[["filed_name", "filing_status"]]).itertuples():
        match, note = classify(row)
        has_name = pd.notna(row.name)
        is_mismatch = (
            has_name
            and pd.notna(row.filed_name)
            and not are_similar_names(row.name, row.filed_name)
        )
        notes = [f"Check the EIN: it is that of {row.filed_name}." * is_mismatch, note]
        if pd.notna(row.grant_text) and pd.isna(row.grant) and not row.is_total:
            notes.append(f"The grant {row.grant_text!r} is not an amount, so it is not counted.")
        is_unidentified = is_mismatch or match in ("no EIN", "invalid EIN", "not in the lake")
        suggestions = name_index.suggest(row.name) if has_name and is_unidentified else []
        explanations.append((match, " ".join(filter(None, notes)), "; ".join(suggestions)))
    return pd.DataFrame(explanations, columns=["match", "match_note", "suggestions"])


def _sum_by_risk_level(review: pd.DataFrame, grants: pd.DataFrame) -> pd.DataFrame:
    rows = grants.assign(
        # A row with neither an EIN nor a name is a grantee of its own.
        grantee=grants.ein.fillna(grants["name"].str.casefold()).fillna(
            grants.index.to_series().astype("str")
        ),
        risk_level=pd.Categorical(review.risk_level.fillna(NOT_SCORED), [*RISK_LEVELS, NOT_SCORED]),
    )[~grants.is_total]
    groups = rows.groupby("risk_level", observed=False)
    totals = pd.DataFrame({"row_count": groups.size(), "grantee_count": groups.grantee.nunique()})
    if "grant_amount" in review:
        amounts = totals["grant_amount"] = groups.grant.sum().astype("int64")
        totals["share_of_grants"] = amounts / (amounts.sum() or float("nan"))
    return totals
