"""Reads the panel, scores, forecasts and peers of a published run, for selected organizations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError
from pulse990.schemas.quantities import RANGE_COLUMNS
from pulse990.tasks.features.derive import hash_figures
from pulse990.tasks.model.peers import PeerGroups, read_peer_columns
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.panel.derive import select_latest_years
from pulse990.tasks.panel.newest_year import read_newest_year
from pulse990.tasks.runs.published_model import get_model_directory, require_published_run
from pulse990.tasks.runs.record import (
    Run,
    get_latest_published_run,
    load_published_run_ids,
    load_run,
)
from pulse990.tasks.score.scores import HISTORY_COLUMNS, score_organizations
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import find_corrupt_file, verify_checksums
from pulse990.tasks.storage.lake import read_usable
from pulse990.tasks.storage.outputs import read_json
from pulse990.tasks.storage.partitions import get_shard_pattern, read_shard
from pulse990.tasks.storage.workspace import (
    FORECASTS,
    MODEL_METADATA,
    WorkspacePaths,
    get_table_path,
)


@dataclass(frozen=True)
class PublishedResults:
    workspace: WorkspacePaths
    catalog: Catalog
    # None if nothing is published.
    run: Run | None

    @classmethod
    def load(cls, workspace: WorkspacePaths, region: str | None = None) -> Self:
        """Use the published run of `region` if it has one, and otherwise the latest."""
        run_id = load_published_run_ids(workspace).get(region or "")
        run = load_run(workspace, run_id) if run_id else get_latest_published_run(workspace)
        return cls(workspace, Catalog.load(workspace), run)

    def require_run(self) -> Run:
        return self.run or require_published_run(self.workspace)

    @property
    def horizon(self) -> int:
        training = self.require_run().training
        assert training
        return training.horizon

    @cached_property
    def model_directory(self) -> Path:
        return get_model_directory(self.workspace, self.require_run())

    @property
    def is_model_simulated(self) -> bool:
        return bool(self.run and read_json(self.model_directory / MODEL_METADATA)["is_simulated"])

    @cached_property
    def _source_checksums(self) -> set[str]:
        sources = self.catalog.sources.values()
        return {source.checksum for source in sources if not source.rejection_reason}

    @property
    def _has_same_sources(self) -> bool:
        return bool(self.run and self._source_checksums == set(self.run.checksums.values()))

    @property
    def _has_all_sources(self) -> bool:
        """False if a source of the run has since been changed or forgotten."""
        return bool(self.run and self._source_checksums.issuperset(self.run.checksums.values()))

    @cached_property
    def _published_panel(self) -> Path | None:
        if not (self.run and self._has_all_sources):
            return None
        directory = self.run.get_output_directory(self.workspace, "panel")
        is_valid = self.run.versions["pulse990"] == version("pulse990")
        return (
            directory if is_valid and not find_corrupt_file(directory, "organizations*") else None
        )

    def iterate_panels(self) -> Iterator[Path]:
        """Yield the published panel if it is valid, then the current one, which may be built."""
        if self._published_panel:
            yield self._published_panel
        is_current = self._published_panel and self._has_same_sources
        if not is_current and self.catalog.total.filings_by_year:
            yield get_current_panel(self.workspace)

    def require_panel(self) -> Path:
        if directory := next(self.iterate_panels(), None):
            return directory
        raise InputError(
            f"The lake in {self.workspace.root} is empty. Start with `pulse990 ingest SOURCE`."
        )

    def describe_panel(self) -> str:
        return "the published run" if self._published_panel else "the lake"

    def read_scores(self, panel_directory: Path, history: pd.DataFrame) -> pd.DataFrame:
        """Return the published scores, except those whose filings have changed or left the lake."""
        predictions = _read_rows(self.model_directory / FORECASTS, history.ein)
        if not self._has_peer_table:
            # A format-1 model quoted the median of a spending band, which is not its peers'.
            pattern = r" \(similar organizations: [^)]*\)"
            predictions["reasons"] = predictions.reasons.str.replace(pattern, "", regex=True)
        # With the same sources the filings are the same, even if this version derives other totals.
        if not self._has_same_sources:
            years = history[["ein", "year"]].assign(figures=hash_figures(history))
            base_years = years.merge(predictions[["ein", "figures"]]).groupby("ein").year.max()
            history = history[history.year <= history.ein.map(base_years)]
        newest_year = read_newest_year(get_table_path(panel_directory, "panel"))
        organizations = select_latest_years(history)
        return score_organizations(organizations, predictions, newest_year, self.horizon)

    def read_forecasts(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `forecasts`. A format-1 model has one horizon, and no ranges."""
        if (path := get_table_path(self.model_directory, "horizons")).exists():
            return _read_rows(path, scores.ein)
        keys = scores[["ein", "year"]].assign(
            horizon=self.horizon, forecast_year=scores.forecast_year
        )
        ranges = pd.DataFrame(index=scores.index, columns=RANGE_COLUMNS, dtype="Int64")
        return pd.concat([keys, scores.filter(regex="^p_"), ranges], axis=1)

    @property
    def _has_peer_table(self) -> bool:
        return bool(self.run and get_table_path(self.model_directory, "peers").exists())

    @cached_property
    def peers(self) -> PeerGroups:
        """The published model's peer groups or, if it has none stored, those of the panel."""
        if self._has_peer_table:
            return PeerGroups.load(self.model_directory)
        if not (directory := next(self.iterate_panels(), None)):
            return PeerGroups.create_empty()
        newest_year = read_newest_year(get_table_path(directory, "panel"))
        return PeerGroups.build(read_peer_columns(directory), newest_year)

    def select_nameable_eins(self, eins: set[str]) -> set[str]:
        """Return those of the peers `eins` that are still in the lake."""
        if self._has_all_sources or not self._has_peer_table:
            return eins
        row_filter = pc.field("ein").isin(pa.array(eins, pa.string()))
        return set(
            read_usable(self.workspace, self.catalog, ["ein"], row_filter)["ein"].to_pylist()
        )


def read_history(panel_directory: Path, eins: Sequence[str]) -> pd.DataFrame:
    """Return `HISTORY_COLUMNS` for those of `eins` that the panel has, sorted by EIN and year."""
    row_filter = pc.field("ein").isin(pa.array(eins, pa.string()))
    path = get_table_path(panel_directory, "organizations")
    shards = pq.read_table(path, columns=["part"], filters=row_filter)["part"].unique().to_pylist()
    tables = []
    for shard in sorted(shards):
        verify_checksums(panel_directory, get_shard_pattern(shard))
        panel_path = get_table_path(panel_directory, "panel")
        tables.append(read_shard(panel_path, shard, HISTORY_COLUMNS, row_filter))
    if not tables:
        return pd.DataFrame(columns=HISTORY_COLUMNS)
    return pa.concat_tables(tables).to_pandas()


def _read_rows(path: Path, eins: pd.Series) -> pd.DataFrame:
    return pd.read_parquet(path, filters=pc.field("ein").isin(pa.array(eins.unique(), pa.string())))
