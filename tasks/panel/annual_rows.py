"""Selects one row for each organization and year."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pulse990.schemas.fields import (
    ADDRESS,
    BALANCE_FIELDS,
    FIELDS,
    FORMS,
    GOVERNANCE_FIELDS,
    TOTALS,
)
from pulse990.tasks.validate.priority import (
    PERIOD_KEY,
    PRIORITY,
    YEAR_KEY,
    add_priority_columns,
    drop_superseded_group_returns,
    select_top_priority,
)
from pulse990.tasks.validate.totals import (
    ROUNDING_TOLERANCE,
    derive_balance_totals,
    find_omitted_zeros,
)

_PRIOR_OF = {name: field.prior_of for name, field in FIELDS.items() if field.prior_of}
AMOUNTS = [name for name, field in FIELDS.items() if field.kind == "money" and not field.prior_of]
# Facts about the organization, not its year, which a reconstructed row may share with its filing.
_DETAILS = ["name", "ntee", "subsection", "formation_year", "group_return"]
_DESCRIPTION = ["ein", "filing_id", "source", "foreign_country", *_DETAILS, *ADDRESS]
_FILLABLE = [*AMOUNTS, *_DETAILS, *ADDRESS, *GOVERNANCE_FIELDS, "form", "employees", "volunteers"]
_TERMINATION_FLAGS = ["final_return", "ceased_operations", "disposed_of_assets"]
# What closing balances and reconstructed years are taken from.
_PERIOD_COLUMNS = [*_DESCRIPTION, *PRIORITY, *BALANCE_FIELDS, *_TERMINATION_FLAGS, *_PRIOR_OF]
_PERIOD_COLUMNS += ["year", "period_begin", "initial_return", "unknown_lines"]


def select_annual_rows(filings: pd.DataFrame) -> pd.DataFrame:
    """Return the filed and reconstructed years, sorted by EIN and year.

    `filings` is in ingestion order: of rows with equal priority, the last wins.
    """
    filings = filings.astype({"unknown_lines": "category"})
    filings = _fill_omitted_lines(derive_balance_totals(filings))
    # Version 0.1 admitted a table's EZ row with a blank total.
    filings = filings.dropna(subset=TOTALS)
    filings = drop_superseded_group_returns(add_priority_columns(filings))
    filings["subsection"] = filings.subsection.mask(filings.is_501c3.fillna(False), 3)
    filings["is_audited"] = filings.is_audited.mask(
        filings.has_consolidated_audit.fillna(False), True
    )
    filings["source"] = filings.source.mask(filings.is_xml, "e-file")
    periods = _select_one(filings[_PERIOD_COLUMNS], PERIOD_KEY)
    filings = filings.drop(columns=list(_PRIOR_OF))
    filed = _fill_from_duplicates(_select_one(filings, YEAR_KEY), filings)
    filed = _apply_last_period(filed, periods)

    reconstructed = _select_one(_reconstruct_prior_years(periods), YEAR_KEY, ["period_end"])
    years = pd.concat([filed.assign(reconstructed=False), reconstructed], ignore_index=True)
    keys = years[list(YEAR_KEY)].drop_duplicates().sort_values(list(YEAR_KEY))
    return years.take(keys.index).reset_index(drop=True)


def _select_one(
    rows: pd.DataFrame, key: Sequence[str], priority: Sequence[str] = PRIORITY
) -> pd.DataFrame:
    if not rows.duplicated(list(key)).any():
        # Selecting every row would copy every column.
        return rows.copy(deep=False)
    return select_top_priority(rows, key, priority).drop_duplicates(key, keep="last")


def _apply_last_period(filed: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    """Take closing balances and termination flags from a later short period of the year."""
    key = list(YEAR_KEY)
    periods = periods[periods.duplicated(key, keep=False) & periods.end_month.notna()]
    last = _select_one(periods, key, ["end_month"]).set_index(key)
    last = filed[key].join(
        last[[*BALANCE_FIELDS, "end_month", *_TERMINATION_FLAGS]], on=key, how="inner"
    )
    later = last[last.end_month > filed.end_month[last.index]]
    # The whole balance sheet, so that no ratio mixes two dates.
    filed.loc[later.index, BALANCE_FIELDS] = later[BALANCE_FIELDS].astype(float)
    filed.loc[later.index, _TERMINATION_FLAGS] = later[_TERMINATION_FLAGS]
    # An amendment that gives only the year does not undo a final return.
    return filed.assign(final_return=filed.final_return.fillna(last.final_return).fillna(False))


def _fill_from_duplicates(selected: pd.DataFrame, filings: pd.DataFrame) -> pd.DataFrame:
    """Fill what a selected row lacks from the other rows for the same period."""
    compared = selected[[*YEAR_KEY, "is_xml", "end_month", *TOTALS]].reset_index(names="row")
    duplicates = filings[~filings.index.isin(selected.index)].merge(
        compared, on=list(YEAR_KEY), suffixes=("", "_selected")
    )
    is_other_period = (duplicates.end_month - duplicates.end_month_selected).abs() > 0
    duplicates = duplicates[~(duplicates.is_xml & duplicates.is_xml_selected) & ~is_other_period]
    if duplicates.empty:
        return selected
    # The lines of a superseded return do not add up to the totals of its correction.
    differences = duplicates[list(TOTALS)] - duplicates[[f"{n}_selected" for n in TOTALS]].values
    is_superseded = (differences.abs() > ROUNDING_TOLERANCE).any(axis=1)
    duplicates[AMOUNTS] = duplicates[AMOUNTS].mask(is_superseded, axis=0)
    # An address is taken whole or not at all.
    duplicates.loc[selected.zip[duplicates.row].notna().to_numpy(), ADDRESS] = None
    ranked = duplicates.sort_values(list(PRIORITY), na_position="first", kind="stable")
    return selected.fillna(ranked.groupby("row")[[*_FILLABLE, "final_return"]].last())


def _fill_omitted_lines(filings: pd.DataFrame) -> pd.DataFrame:
    """Write 0 where a return leaves out a line that its form has. A table's blank stays unknown."""
    is_efiled = {form: ((filings.form == form) & filings.is_xml).to_numpy(bool) for form in FORMS}
    for name, field in FIELDS.items():
        line = FIELDS[field.prior_of or name]
        omitted = np.zeros(len(filings), bool)
        if line.absent_is_zero:
            for form in FORMS:
                if field.get_paths(form):
                    omitted |= is_efiled[form]
        if field.ez_may_omit:
            omitted |= find_omitted_zeros(filings, name).to_numpy(bool)
        if omitted.any():
            omitted &= filings[name].isna().to_numpy() & ~_find_unknown_rows(filings, [name])
            filings[name] = np.where(omitted, 0, filings[name])
    return filings


def _find_unknown_rows(filings: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return a mask of the rows whose `unknown_lines` has any of `names`."""
    lines = filings.unknown_lines.cat
    has_name = [not set(names).isdisjoint(text.split()) for text in lines.categories]
    return np.array([*has_name, False])[lines.codes]


def _reconstruct_prior_years(filings: pd.DataFrame) -> pd.DataFrame:
    """Return last year's rows, from each filing's prior-year columns and opening balances."""
    is_eligible = (filings[["prior_revenue", "prior_expenses"]].fillna(0) != 0).any(axis=1)
    is_eligible &= ~filings.initial_return.fillna(False)
    # A group's figures must not fill a gap after the organization's own returns.
    first_own_year = filings.year.where(filings.is_own).groupby(filings.ein).transform("min")
    source = filings[is_eligible & (filings.is_own | ~(first_own_year <= filings.year))]
    rows = derive_balance_totals(source[[*_DESCRIPTION, *_PRIOR_OF]].rename(columns=_PRIOR_OF))
    # A return leaves out what is zero; a table that lacks a total cannot give a whole row.
    omits_zeros = source.is_xml & ~_find_unknown_rows(source, [f"prior_{n}" for n in TOTALS])
    rows = rows[omits_zeros | rows[list(TOTALS)].notna().all(axis=1)]
    rows[list(TOTALS)] = rows[list(TOTALS)].fillna(0)
    source = source.loc[rows.index]
    period_end = source.period_begin - np.timedelta64(1, "D")
    return rows.assign(
        period_end=period_end,
        year=period_end.dt.year.fillna(source.year - 1).astype(int),
        final_return=False,
        reconstructed=True,
    )
