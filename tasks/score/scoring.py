"""Scores filings that are not in the lake, with the published model. The lake is only read."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.errors import InputError
from pulse990.schemas.fields import TOTALS
from pulse990.schemas.tables import FILINGS
from pulse990.tasks.execution.progress import log
from pulse990.tasks.features.derive import derive_features
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.model.forecasts import Predictions
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.reasons import InputQuantiles
from pulse990.tasks.panel.derive import derive_panel, select_latest_years
from pulse990.tasks.panel.newest_year import find_newest_year
from pulse990.tasks.score.input_lines import find_unused_lines
from pulse990.tasks.score.names import are_similar_names
from pulse990.tasks.score.published import PublishedResults
from pulse990.tasks.score.scores import score_organizations
from pulse990.tasks.sources.local import find_sources
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.lake import read_all, read_usable
from pulse990.tasks.storage.partitions import convert_to_arrow
from pulse990.tasks.storage.workspace import WorkspacePaths
from pulse990.tasks.validate.checks import evaluate_checks


@dataclass(frozen=True)
class ScoredFilings:
    results: PublishedResults
    # The columns of `scores` and of the panel, and `unused_lines`.
    scores: pd.DataFrame
    forecasts: pd.DataFrame
    # The panel of the supplied years and the lake's earlier ones, which `supplied` tells apart.
    history: pd.DataFrame


def score_file(workspace: WorkspacePaths, path: Path, columns: Mapping[str, str]) -> ScoredFilings:
    """Score each organization in the file, from its latest year there."""
    results = PublishedResults.load(workspace)
    directory, catalog, horizon = results.model_directory, results.catalog, results.horizon
    filings = _read_filings(path, columns)
    catalog.verify_checksums(workspace)
    ein_filter = pc.field("ein").isin(filings["ein"].unique())
    lake_filings = read_usable(workspace, catalog, FILINGS.names, ein_filter)
    directory_rows = read_all(workspace, catalog, "directory", ein_filter)
    all_filings = pa.concat_tables([_drop_superseded(lake_filings, filings), filings])
    # Through Arrow, so that the types are those of a stored panel.
    panel = convert_to_arrow(derive_panel(all_filings, directory_rows)).to_pandas()
    organizations = select_latest_years(panel)

    model = Model.load(directory)
    input_names = model.metadata.preprocessor.feature_names
    features = derive_features(panel, horizon, input_names).query("is_latest")
    predictions = Predictions.compute(model, InputQuantiles.load(directory), features)
    explained = predictions.add_reasons(results.peers.assign_groups(organizations))
    newest_year = find_newest_year(catalog.total.filings_by_year or {0: 1})
    scores = score_organizations(organizations, explained, newest_year, horizon)

    supplied = filings.to_pandas().sort_values("year")
    latest = supplied.drop_duplicates("ein", keep="last")
    unused_lines = find_unused_lines(panel[:1], input_names)
    is_unused = latest.set_index("ein")[unused_lines].notna().reindex(scores.ein)
    lake_names = pd.concat(
        table.select(["ein", "name"]).to_pandas() for table in (lake_filings, directory_rows)
    )
    notes = _describe_name_mismatches(latest, lake_names).reindex(scores.ein, fill_value="")
    scores = scores.assign(
        **scores[["revenue", "expenses", "gap", "employees"]].astype("Int64"),
        unused_lines=[", ".join(is_unused.columns[row]) for row in is_unused.to_numpy(bool)],
        tags=["; ".join(filter(None, pair)) for pair in zip(notes, scores.tags, strict=True)],
    )
    panel_keys, supplied_keys = (
        pd.MultiIndex.from_frame(table[["ein", "year"]]) for table in (panel, supplied)
    )
    history = panel.assign(supplied=panel_keys.isin(supplied_keys))
    return ScoredFilings(results, scores, predictions.horizons, history)


def _describe_name_mismatches(filings: pd.DataFrame, lake_names: pd.DataFrame) -> pd.Series:
    """Return a note, by EIN, where the name resembles none in the lake: a mistyped EIN."""
    names_by_ein = lake_names.dropna().groupby("ein")["name"].unique()
    notes = {
        ein: f"check the EIN: its history in the lake is that of {names[0]}"
        for ein, name in filings[["ein", "name"]].dropna().itertuples(index=False)
        if len(names := names_by_ein.get(ein, []))
        and not any(are_similar_names(name, other) for other in names)
    }
    return pd.Series(notes, dtype="str")


def _read_filings(path: Path, columns: Mapping[str, str]) -> pa.Table:
    """Read and validate as `ingest` does, in a temporary workspace."""
    with tempfile.TemporaryDirectory() as directory:
        scratch_workspace = WorkspacePaths(Path(directory))
        for source in find_sources(scratch_workspace, [str(path.absolute())]):
            staged = stage_source(
                scratch_workspace, replace(source, columns=columns, is_explicit=True)
            )
            commit_batch(scratch_workspace, staged, evaluate_checks)
        catalog = Catalog.load(scratch_workspace)
        for reason in read_all(scratch_workspace, catalog, "rejected")["reason"].to_pylist():
            log.warning("Not scored: %s", reason)
        filings = read_usable(scratch_workspace, catalog, FILINGS.names)
    if not len(filings):
        raise InputError(f"{path} holds no usable Form 990 or 990-EZ.")
    return filings


def _drop_superseded(lake_filings: pa.Table, filings: pa.Table) -> pa.Table:
    """Drop the lake's filings for later years, and those that `filings` revises."""
    key = ["ein", "year"]
    lake, new = (
        rows.select([*key, *TOTALS]).to_pandas().fillna(0) for rows in (lake_filings, filings)
    )
    is_later = lake.year > new.groupby("ein").year.max()[lake.ein].to_numpy()
    lake_rows, new_rows = (pd.MultiIndex.from_frame(rows) for rows in (lake, new))
    is_same_year = lake_rows.droplevel(list(TOTALS)).isin(new_rows.droplevel(list(TOTALS)))
    return lake_filings.filter(
        pa.array(~is_later & (~is_same_year | lake_rows.isin(new_rows)), pa.bool_())
    )
