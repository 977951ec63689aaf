"""Derives the panel's rows from the filings and directory entries of some organizations."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.features import RATIOS
from pulse990.schemas.fields import FULL_YEAR_DAYS
from pulse990.tasks.panel.annual_rows import AMOUNTS, select_annual_rows
from pulse990.tasks.panel.geography import fill_addresses, merge_directory_entries
from pulse990.tasks.panel.ntee import find_truncated_codes, normalize_ntee
from pulse990.tasks.storage.efiled_rows import drop_partial_copies
from pulse990.tasks.validate.totals import find_balance_mismatches

_INTEGER_COLUMNS = [*AMOUNTS, "difference", "gap", "period_days", "subsection", "formation_year"]
_INTEGER_COLUMNS += ["employees", "volunteers", "annual_revenue", "annual_expenses"]
_INTEGER_COLUMNS += ["filed_subsection", "ruling_year", "board_size", "independent_board_size"]
_TEXT_COLUMNS = [
    "name",
    "city",
    "state",
    "zip",
    "county",
    "county_fips",
    "foreign_country",
    "ntee",
    "filed_ntee",
    "form",
    "filing_id",
    "source",
]
# Explicit, so that every shard has the same types, whatever its values.
_DESCRIPTIVE_TYPES = {"ein": "str", "year": "int64"} | dict.fromkeys(_TEXT_COLUMNS, "str")
_DESCRIPTIVE_TYPES |= dict.fromkeys(["period_begin", "period_end"], "date32[pyarrow]")
_DESCRIPTIVE_TYPES |= dict.fromkeys(
    ["reconstructed", "final_return", "revoked", "balance_mismatch"], "bool"
)
_DESCRIPTIVE_TYPES |= dict.fromkeys(
    ["group_return", "is_audited", "ceased_operations", "disposed_of_assets"], "boolean"
)


def derive_panel(filings: pa.Table, directory: pa.Table) -> pd.DataFrame:
    """Return one row per organization and year. Both tables must be in ingestion order."""
    frame = normalize_ntee(drop_partial_copies(filings)).to_pandas(
        date_as_object=False, types_mapper={pa.bool_(): pd.BooleanDtype()}.get
    )
    # For now `ein` is an index of `eins`: integers group and sort several times faster.
    codes, eins = pd.factorize(frame.ein, sort=True)
    panel = select_annual_rows(frame.assign(ein=codes))
    directory = directory.filter(pc.is_in(directory["ein"], filings["ein"].unique()))
    entries = merge_directory_entries(normalize_ntee(directory).to_pandas(date_as_object=False))
    entries = entries.reindex(eins).take(panel.ein).set_axis(panel.index)
    panel = fill_addresses(panel, entries)
    # These are inputs, so they are carried forward only.
    persistent_columns = ["subsection", "formation_year", "ntee"]
    panel[persistent_columns] = panel.groupby("ein")[persistent_columns].ffill()
    panel["ein"] = eins.array.take(panel.ein)
    ntee = panel.ntee.mask(find_truncated_codes(panel, directory))
    annualization_factor = (365 / panel.period_days).where(panel.period_days < FULL_YEAR_DAYS, 1)
    panel = panel.assign(
        # What the directory adds only describes; the `filed_` columns are the inputs.
        filed_subsection=panel.subsection,
        filed_ntee=panel.ntee,
        subsection=panel.subsection.fillna(entries.subsection),
        ntee=ntee.mask(entries.ntee.str.len() > ntee.str.len().fillna(0), entries.ntee),
        ruling_year=entries.ruling_year,
        revoked=entries.revoked.eq(True),
        difference=panel.revenue - panel.expenses,
        balance_mismatch=find_balance_mismatches(panel),
        net_assets=panel.net_assets.fillna(panel.assets - panel.liabilities),
        gap=panel.assets - panel.liabilities,
        annual_revenue=(panel.revenue * annualization_factor).round(),
        annual_expenses=(panel.expenses * annualization_factor).round(),
    )
    return pd.concat(
        [
            panel[list(_DESCRIPTIVE_TYPES)].astype(_DESCRIPTIVE_TYPES),
            panel[_INTEGER_COLUMNS].astype("Int64"),
            (panel.difference >= 0).rename("healthy"),
            *(ratio.formula(panel).rename(ratio.name) for ratio in RATIOS),
        ],
        axis=1,
    )


def select_latest_years(panel: pd.DataFrame) -> pd.DataFrame:
    """`panel` is sorted by EIN and year."""
    is_consecutive = (panel.ein == panel.ein.shift()) & (panel.year == panel.year.shift() + 1)
    previous = (
        panel[["contributions", "difference"]].shift().where(is_consecutive).add_prefix("previous_")
    )
    return panel[panel.ein != panel.ein.shift(-1)].join(previous)
