"""The paths of a workspace's files. No other module builds a path inside it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from pulse990.schemas.errors import InputError


@dataclass(frozen=True)
class WorkspacePaths:
    """The directory that holds all of pulse990's state, which users know as the home."""

    root: Path
    # An `s3://` prefix or a directory for the lake and the results, if they are not under `root`.
    lake_location: str | None = None
    # A Dask worker takes only its own lock: the flow run holds the lake's.
    is_worker: bool = False

    @classmethod
    def locate(cls, home: str | Path | None = None, lake: str | None = None) -> WorkspacePaths:
        """Default to PULSE990_HOME and PULSE990_LAKE, and then to the user's data directory."""
        root = home or os.environ.get("PULSE990_HOME") or user_data_path("pulse990", False)
        lake = (lake or os.environ.get("PULSE990_LAKE", "")).rstrip("/")
        if lake and not lake.startswith("s3://"):
            if ":/" in lake[2:]:
                raise InputError(f"The lake must be a directory or an s3:// prefix, not {lake}.")
            lake = str(Path(lake).expanduser().resolve())
        return cls(Path(root).expanduser().resolve(), lake or None)

    @property
    def is_on_s3(self) -> bool:
        return (self.lake_location or "").startswith("s3://")

    @property
    def store(self) -> Path:
        """The local directory that contains `lake` and `results`."""
        if not self.is_on_s3:
            return Path(self.lake_location or self.root)
        digest = hashlib.sha256(str(self.lake_location).encode()).hexdigest()
        return self.root / "mirrors" / digest[:16]

    @property
    def mirror_state(self) -> Path:
        return self.store / "mirror.json"

    @property
    def settings(self) -> Path:
        return self.root / "settings.yaml"

    @property
    def regions(self) -> Path:
        return self.root / "regions"

    @property
    def recipes(self) -> Path:
        return self.root / "recipes"

    @property
    def lock(self) -> Path:
        return (self.root if self.is_worker else self.store) / "run.lock"

    @property
    def prefect(self) -> Path:
        return self.root / "prefect"

    @property
    def server_log(self) -> Path:
        return self.prefect / "server.log"

    @property
    def ui_files(self) -> Path:
        return self.prefect / "ui"

    @property
    def server_startup_lock(self) -> Path:
        return self.prefect / "startup.lock"

    @property
    def serve_lock(self) -> Path:
        """Held for as long as `serve` runs."""
        return self.prefect / "serve.lock"

    @property
    def serve_addresses(self) -> Path:
        return self.prefect / "addresses.json"

    @property
    def live_runs(self) -> Path:
        """A lock for each flow run, held for as long as its process lives."""
        return self.prefect / "live"

    @property
    def demo(self) -> WorkspacePaths:
        return WorkspacePaths(self.root / "demo")

    @property
    def simulated(self) -> Path:
        return self.root / "simulated"

    @property
    def scratch(self) -> Path:
        """Temporary directories. Each run removes those that a killed run left."""
        return self.store / "scratch"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def internal_directories(self) -> list[Path]:
        """Directories that are skipped when a source directory contains them."""
        stored = [self.lake, self.results, self.scratch, self.root / "mirrors"]
        return [*stored, self.prefect, self.downloads, self.demo.root]

    @property
    def lake(self) -> Path:
        return self.store / "lake"

    @property
    def catalog(self) -> Path:
        return self.lake / "catalog.json"

    def get_batch_path(self, table: str, batch: str) -> Path:
        return self.lake / table / f"{batch}.parquet"

    def list_batch_paths(self) -> list[Path]:
        return list(self.lake.glob("*/*.parquet"))

    def get_replaced_path(self, table: str, batch: str) -> Path:
        return self.lake / "replaced" / table / f"{batch}.parquet"

    def locate_batch_file(self, table: str, batch: str) -> Path:
        """Return the path of a batch's table, whether the batch is in the lake or has left it."""
        path, replaced = self.get_batch_path(table, batch), self.get_replaced_path(table, batch)
        return replaced if not path.exists() and replaced.exists() else path

    def list_outputs(self, stage: str) -> list[Path]:
        return sorted(self.get_stage_directory(stage).glob("*"))

    def get_stage_directory(self, stage: str) -> Path:
        # Published models cannot be rebuilt as they were, so they are backed up with the results.
        return (self.results if stage == "models" else self.lake) / stage

    @property
    def results(self) -> Path:
        return self.store / "results"

    @property
    def runs(self) -> Path:
        return self.results / "runs"

    def get_run_record_path(self, run: str) -> Path:
        return self.runs / f"{run}.json"

    @property
    def forecast_log(self) -> Path:
        return self.results / "forecast_log"

    @property
    def published(self) -> Path:
        return self.results / "published.json"

    @property
    def index(self) -> Path:
        return self.results / "index.html"

    @property
    def reports(self) -> Path:
        return self.results / "regions"

    def get_region_directory(self, region: str) -> Path:
        return self.reports / region


# The files inside a stage's output directory.
PROVENANCE = "provenance.json"
FOLDS = "folds.json"
RESAMPLING_DIAGNOSTICS = "effects.json"
PEERS = "peers.json"
NETWORK = "network.keras"
GRAPH = "network.npz"
MODEL_METADATA = "model.json"
HELD_OUT = "held_out.parquet"
FORECASTS = "forecasts.parquet"
EVALUATION = "evaluation.json"
BREAKDOWNS = "breakdowns.json"
LEADERBOARD = "leaderboard.csv"
SUMMARY = "summary.json"
CHANGES = "changes.json"
FIGURES = "figures.parquet"
REPORT = "report.html"
BRIEF = "brief.html"


def get_resampling_path(directory: Path, fold: int | None) -> Path:
    return get_table_path(directory, f"balance-{fold or 'all'}")


def get_table_path(directory: Path, table: str) -> Path:
    return directory / f"{table}.parquet"
