"""The `Workspace` class: one method for each command.

Each method imports what it needs, so that reading loads neither Prefect nor TensorFlow.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pulse990.flows.api.arguments import (
    OneOrMany,
    PathLike,
    convert_to_optional_path,
    convert_to_path,
    convert_to_strings,
    format_column_options,
)
from pulse990.schemas.errors import InputError
from pulse990.schemas.table_names import TableName
from pulse990.tasks.storage.workspace import WorkspacePaths

if TYPE_CHECKING:
    import pandas as pd

    from pulse990.flows.api.forgetting import ForgetResult
    from pulse990.flows.api.regions import RegionDetails, RegionEntry, RegionRemoval
    from pulse990.flows.api.runs import Leaderboard, RunResult
    from pulse990.flows.api.serving import ReadyCallback
    from pulse990.flows.api.status import LakeSummary, Schedule, Status
    from pulse990.tasks.compare.candidates import Sweep
    from pulse990.tasks.runs.track_record import TrackSummary
    from pulse990.tasks.score.portfolio import Portfolio
    from pulse990.tasks.score.profile import Profile
    from pulse990.tasks.score.scenario_summary import Scenario


class Workspace:
    """A home, with its lake and results. Invalid input raises `pulse990.InputError`.

    `home` defaults to PULSE990_HOME, then to the user's data directory. `lake` is an `s3://` prefix
    or a directory; it defaults to PULSE990_LAKE, then to the home.
    """

    def __init__(self, home: PathLike | None = None, lake: PathLike | None = None) -> None:
        self._paths = WorkspacePaths.locate(str(home or ""), str(lake or ""))
        self._has_explicit_home = bool(home)

    def __repr__(self) -> str:
        return f"Workspace(home={str(self.home)!r}, lake={self.lake!r})"

    @property
    def home(self) -> Path:
        return self._paths.root

    @property
    def lake(self) -> str | None:
        return self._paths.lake_location

    def _open_for_reading(self) -> WorkspacePaths:
        from pulse990.tasks.storage.access import pull_mirror
        from pulse990.tasks.storage.catalog import Catalog

        pull_mirror(self._paths)
        # Raises for a newer storage format.
        Catalog.load(self._paths)
        return self._paths

    # Flows

    def ingest_sources(
        self,
        sources: OneOrMany[PathLike],
        columns: Mapping[str, str] | None = None,
        *,
        years: str | None = None,
        dask_address: str | None = None,
    ) -> LakeSummary:
        """Read sources into the lake. `columns` maps a field to a table's own heading."""
        from pulse990.flows.api.runs import resolve_sources, run_ingest
        from pulse990.flows.api.status import summarize_lake

        names = resolve_sources(convert_to_strings(sources), years)
        run_ingest(self._paths, names, format_column_options(columns), dask_address)
        return summarize_lake(self._paths)

    def run_forecast(
        self,
        regions: OneOrMany[str] = (),
        sources: OneOrMany[PathLike] = (),
        columns: Mapping[str, str] | None = None,
        *,
        years: str | None = None,
        model: str | None = None,
        horizon: int | None = None,
        rebalance: str | None = None,
        seed: int | None = None,
        publish: bool = False,
        dask_address: str | None = None,
    ) -> RunResult:
        """Ingest `sources`, then train, evaluate and report each region (default: us).

        A run whose training parameters differ from the settings is published only with `publish`.
        """
        from pulse990.flows.api.runs import resolve_sources, run_forecast

        return run_forecast(
            self._paths,
            convert_to_strings(regions),
            resolve_sources(convert_to_strings(sources), years),
            format_column_options(columns),
            {"model": model, "horizon": horizon, "rebalance": rebalance, "seed": seed},
            publish,
            dask_address,
        )

    def run_nightly(self, *, retrain: bool = False, dask_address: str | None = None) -> RunResult:
        """Run the nightly flow now, on the sources and regions of the settings."""
        from pulse990.flows.api.runs import run_nightly

        return run_nightly(self._paths, retrain, dask_address)

    def run_demo(self) -> RunResult:
        """Run the pipeline on simulated filings: in `home` if it was passed, else in its `demo`."""
        from pulse990.flows.api.runs import run_demo

        # Never in `self.lake`: simulated filings must not mix with real ones.
        return run_demo(WorkspacePaths(self.home) if self._has_explicit_home else self._paths.demo)

    def compare_models(
        self,
        region: str = "us",
        sources: OneOrMany[PathLike] = (),
        *,
        models: OneOrMany[str] = (),
        sweeps: Iterable[Sweep] = (),
        horizon: int | None = None,
        seed: int | None = None,
        dask_address: str | None = None,
    ) -> Leaderboard:
        """Cross-validate recipes and baselines on the same folds, and rank them on `region`."""
        from pulse990.flows.api.runs import resolve_sources, run_comparison

        return run_comparison(
            self._paths,
            region,
            resolve_sources(convert_to_strings(sources)),
            convert_to_strings(models),
            list(sweeps),
            {"horizon": horizon, "seed": seed},
            dask_address,
        )

    def serve_deployments(
        self,
        host: str = "127.0.0.1",
        port: int = 4200,
        pool: str | None = None,
        on_ready: ReadyCallback = lambda url, is_external: None,
    ) -> None:
        """Run Prefect's server and UI and the schedules. Blocks until Ctrl-C."""
        from pulse990.flows.api.serving import serve_workspace

        serve_workspace(self._paths, host, port, pool, on_ready)

    # State

    def get_status(self) -> Status:
        from pulse990.flows.api.status import get_status

        return get_status(self._open_for_reading())

    def get_schedule(self) -> Schedule:
        from pulse990.flows.api.status import get_schedule

        return get_schedule(self._paths)

    def get_run(self, run: str | None = None) -> RunResult:
        """Return the run with this id, or the latest published run."""
        from pulse990.flows.api.runs import load_run_result
        from pulse990.tasks.runs.published_model import require_published_run
        from pulse990.tasks.runs.record import load_run

        paths = self._open_for_reading()
        return load_run_result(paths, load_run(paths, run) if run else require_published_run(paths))

    def forget_source(self, source: PathLike, *, purge: bool = False) -> ForgetResult:
        """Remove a source from the lake; with `purge`, also the results and models made from it."""
        from pulse990.flows.api.forgetting import remove_source

        return remove_source(self._paths, str(source), purge)

    # Tables

    def read_table(
        self,
        table: TableName,
        region: str | None = None,
        run: str | None = None,
        horizon: int | None = None,
    ) -> pd.DataFrame:
        """Return a table of the lake or, for results, of the published run or of `run`."""
        from pulse990.tasks.export.tables import read_table

        return read_table(self._open_for_reading(), table, region, run, horizon).to_pandas()

    def export_table(
        self,
        table: TableName,
        output_path: PathLike,
        region: str | None = None,
        run: str | None = None,
        horizon: int | None = None,
    ) -> int:
        """Write what `read_table` returns as .parquet, .csv or .xlsx. Return the row count."""
        from pulse990.tasks.export.tables import export_table

        return export_table(
            self._open_for_reading(), table, convert_to_path(output_path), region, run, horizon
        )

    def simulate_filings(
        self,
        output_directory: PathLike,
        organization_count: int = 1000,
        year_count: int = 5,
        file_format: Literal["xml", "table"] = "xml",
        seed: int = 0,
    ) -> list[Path]:
        """Write simulated filings in the IRS's formats, for years up to 2023."""
        from pulse990.tasks.export.files import require_safe_output
        from pulse990.tasks.simulate.formats import write_filings
        from pulse990.tasks.simulate.organizations import simulate_filings

        if min(organization_count, year_count) < 1 or file_format not in ("xml", "table"):
            raise InputError(
                f"organization_count ({organization_count}) and year_count ({year_count}) must be "
                f"positive, and file_format ({file_format!r}) must be 'xml' or 'table'."
            )
        directory = convert_to_path(output_directory)
        pattern = "simulated_*.zip" if file_format == "xml" else "simulated_*.csv"
        for path in (directory, *directory.glob(pattern)):
            require_safe_output(self._paths, path)
        filings = simulate_filings(organization_count, range(2024 - year_count, 2024), seed)
        return write_filings(filings, directory, file_format)

    # Organizations

    def find_organizations(self, query: str | int) -> pd.DataFrame:
        """Return the organizations that match an EIN or words of a name, the largest first."""
        from pulse990.tasks.score.lookup import find_organizations
        from pulse990.tasks.score.published import PublishedResults

        return find_organizations(PublishedResults.load(self._open_for_reading()), str(query))[0]

    def get_profile(self, query: str | int, *, html_path: PathLike | None = None) -> Profile:
        """Return the profile of the one organization that `query` matches."""
        from pulse990.flows.api.organizations import get_profile

        return get_profile(
            self._open_for_reading(), str(query), convert_to_optional_path(html_path)
        )

    def score_filings(
        self,
        filings: PathLike | pd.DataFrame,
        columns: Mapping[str, str] | None = None,
        *,
        output_path: PathLike | None = None,
    ) -> pd.DataFrame:
        """Score filings that are not in the lake with the published model. Nothing is ingested."""
        from pulse990.flows.api.organizations import score_filings

        return score_filings(
            self._open_for_reading(), filings, columns, convert_to_optional_path(output_path)
        )

    def profile_filings(
        self,
        filings: PathLike | pd.DataFrame,
        columns: Mapping[str, str] | None = None,
        *,
        output_path: PathLike | None = None,
        html_path: PathLike | None = None,
    ) -> list[Profile]:
        """Like `score_filings`, but return each organization's whole profile."""
        from pulse990.flows.api.organizations import profile_filings

        output_paths = map(convert_to_optional_path, [output_path, html_path])
        return profile_filings(self._open_for_reading(), filings, columns, *output_paths)

    # Analyses

    def review_portfolio(
        self,
        grantees: PathLike | pd.DataFrame,
        columns: Mapping[str, str] | None = None,
        *,
        output_path: PathLike | None = None,
    ) -> Portfolio:
        """Add the forecast to each row. `columns` maps `grant`, `ein` or `name` to a heading."""
        from pulse990.flows.api.organizations import review_portfolio

        return review_portfolio(
            self._open_for_reading(), grantees, columns or {}, convert_to_optional_path(output_path)
        )

    def run_scenario(
        self,
        region: str | None = None,
        cuts: Mapping[str, float | str] | None = None,
        *,
        output_path: PathLike | None = None,
    ) -> Scenario:
        """Apply `cuts`, a percentage for each revenue line, to the region's latest filings."""
        from pulse990.schemas.cuts import parse_cuts
        from pulse990.tasks.export.files import require_safe_output
        from pulse990.tasks.export.scenario import write_scenario
        from pulse990.tasks.score.scenario_summary import run_scenario

        paths = self._open_for_reading()
        scenario = run_scenario(paths, region, parse_cuts((cuts or {}).items()))
        if path := convert_to_optional_path(output_path):
            require_safe_output(paths, path)
            write_scenario(scenario, path)
        return scenario

    def track_forecasts(self, region: str | None = None) -> TrackSummary:
        """Compare the published forecasts of `region`, or of all regions, with later filings."""
        from pulse990.tasks.regions.registry import normalize_region_name
        from pulse990.tasks.runs.track_record import summarize_track_record

        paths = self._open_for_reading()
        return summarize_track_record(paths, region and normalize_region_name(paths, region))

    # Regions

    def list_regions(self) -> list[RegionEntry]:
        from pulse990.flows.api.regions import list_regions

        return list_regions(self._paths)

    def get_region(self, name: str) -> RegionDetails:
        from pulse990.flows.api.regions import get_region_details

        return get_region_details(self._open_for_reading(), name)

    def add_region(
        self,
        name: str,
        *,
        title: str = "",
        states: OneOrMany[str] = (),
        counties: OneOrMany[str] = (),
        zips: OneOrMany[str | int] = (),
        eins: OneOrMany[str | int] = (),
        ein_files: OneOrMany[PathLike] = (),
        min_revenue: int | str | None = None,
        max_revenue: int | str | None = None,
        sectors: OneOrMany[str] = (),
        subsections: OneOrMany[str | int] = (),
        replace: bool = False,
    ) -> RegionDetails:
        """Save a region in the home, and enable it for the nightly run."""
        from pulse990.flows.api.regions import add_region
        from pulse990.tasks.regions.options import build_region_from_options

        paths = self._open_for_reading()
        region = build_region_from_options(
            ein_files=list(map(convert_to_path, convert_to_strings(ein_files))),
            states=convert_to_strings(states),
            counties=convert_to_strings(counties),
            eins=convert_to_strings(eins),
            zips=convert_to_strings(zips),
            title=title,
            min_revenue=min_revenue,
            max_revenue=max_revenue,
            sectors=convert_to_strings(sectors),
            subsections=convert_to_strings(subsections),
        )
        return add_region(paths, name, region, replace)

    def remove_region(self, name: str) -> RegionRemoval:
        """Delete a region's file and its nightly entry. Its results stay."""
        from pulse990.flows.api.regions import remove_region

        return remove_region(self._paths, name)
