"""A run's source arguments, validated as far as is possible without the network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pulse990.tasks.readers.layout import parse_columns
from pulse990.tasks.sources.local import Source, find_sources, resolve_local_path
from pulse990.tasks.sources.names import is_remote
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class SourceSelection:
    local: list[Source]
    remote: list[str]
    columns: dict[str, str]
    # Whether an empty directory or an unavailable server is tolerated, as in a nightly run.
    is_unattended: bool
    # The locations of the sources under each requested file or directory.
    local_locations: dict[str, list[str]]

    @classmethod
    def check(
        cls,
        workspace: WorkspacePaths,
        names: Sequence[str],
        columns: Sequence[str] = (),
        is_unattended: bool = False,
    ) -> SourceSelection:
        paths = {name: resolve_local_path(workspace, name) for name in names if not is_remote(name)}
        local = find_sources(workspace, paths, is_unattended)
        locations = {
            name: [source.location for source in local if source.path.is_relative_to(path)]
            for name, path in paths.items()
        }
        remote = list(dict.fromkeys(filter(is_remote, names)))
        return cls(local, remote, parse_columns(columns), is_unattended, locations)

    def with_columns(self, source: Source) -> Source:
        return source if source.collection else replace(source, columns=self.columns)


def resolve_source_path(name: str) -> str:
    """Resolve a local path against the working directory. A flow would use the home."""
    return name if not name or is_remote(name) else str(Path(name).expanduser().absolute())
