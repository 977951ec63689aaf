"""The inputs of a flow run that are not Prefect parameters."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class RunContext:
    workspace: WorkspacePaths
    # Overrides the `dask` setting.
    dask_address: str | None = None
    # Full URLs by their redacted form. Prefect stores parameters, so they hold only the latter.
    secret_urls: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_environment(cls) -> RunContext:
        """Return the context of a run that a deployment started."""
        return cls(WorkspacePaths.locate(), get_default_dask_address())

    def get_cluster_address(self) -> str | None:
        return self.dask_address or load_settings(self.workspace).dask


def get_default_dask_address() -> str | None:
    return os.environ.get("PULSE990_DASK") or None
