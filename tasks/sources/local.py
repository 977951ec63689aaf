"""The units that are read as one batch each, and how local paths become them."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from pulse990.schemas import nccs
from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.file_types import SUFFIXES, SUPPORTED_FILE_TYPES, get_suffix, is_hidden
from pulse990.tasks.readers.nccs_files import detect_part, group_tables
from pulse990.tasks.storage.catalog import Catalog, SourceRecord, is_within
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.stages import STAGES
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class Source:
    """One archive or table, the XML files of one directory, or one year of NCCS's tables."""

    # A path or a URL: the source's key in the catalog.
    location: str
    # Changes with the content, and comes from metadata. Empty if a server sends no validator.
    version_token: str
    path: Path
    # For XML files: the local path of each, by its location.
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    # False for a file found in a directory, whose rejection does not fail the run.
    is_explicit: bool = True
    # The user's headings for fields. If empty, the stored mapping applies.
    columns: Mapping[str, str] = field(default_factory=dict)
    # The named source, such as irs-bmf, that it belongs to.
    collection: str | None = None
    # For NCCS's tables: the local path of each. `location` is the header table's.
    parts: tuple[Path, ...] = ()

    @property
    def table_paths(self) -> tuple[Path, ...]:
        """The local files of a source that is not a directory of XML files."""
        return self.parts or (self.path,)

    @property
    def name(self) -> str:
        return PurePath(next(iter(self.files)) if len(self.files) == 1 else self.location).name


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_source_checksum(source: Source) -> str:
    checksums = list(map(compute_file_checksum, source.table_paths))
    return compute_fingerprint(sorted(checksums)) if source.parts else checksums[0]


def compute_total_size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def compute_reader_fingerprint() -> str:
    """Return a fingerprint of the code and declarations that turn a source into a batch."""
    return STAGES["batches"].compute_code_fingerprint()


def get_nccs_credit(catalog: Catalog) -> str | None:
    """Return the sentence that NCCS's licence asks for, if the lake holds rows of its tables."""
    records = (record for record in catalog.sources.values() if record.batch_names)
    return nccs.CREDIT if any(record.collection == nccs.COLLECTION for record in records) else None


def is_current(source: Source, catalog: Catalog) -> bool:
    record = catalog.sources.get(source.location)
    if not record or not source.version_token or source.version_token != record.version_token:
        return False
    if source.columns and source.columns != record.columns:
        return False
    # A download that was deleted is not fetched again only because the reader changed.
    return record.reader_fingerprint == compute_reader_fingerprint() or not source.path.exists()


def is_accessible(source: Source) -> bool:
    """Return whether this machine has the same files as the one that found `source`."""
    try:
        files = source.files.values() or map(str, source.table_paths)
        return _compute_version_token(files) == source.version_token
    except OSError:
        return False


def resolve_local_path(workspace: WorkspacePaths, name: str) -> Path:
    """Relative paths start at the home."""
    return (workspace.root / Path(name).expanduser()).resolve()


def require_existing_path(workspace: WorkspacePaths, name: str) -> Path:
    if not name.strip() or not (path := resolve_local_path(workspace, name)).exists():
        raise InputError(f"There is no file or directory at '{name}'.")
    return path


def find_sources(
    workspace: WorkspacePaths, names: Iterable[str], allow_empty_directories: bool = False
) -> list[Source]:
    """Return the sources at the given files and directories, each once."""
    sources: dict[str, Source] = {}
    xml_files: defaultdict[Path, set[str]] = defaultdict(set)
    for name in names:
        path = require_existing_path(workspace, name)
        is_directory = path.is_dir()
        if not is_directory and get_suffix(path.name) not in SUFFIXES:
            raise InputError(
                f"Cannot read {path}: a source is a directory, or a {SUPPORTED_FILE_TYPES} file."
            )
        files = list(_walk_files(path, workspace)) if is_directory else [str(path)]
        if not files and not allow_empty_directories:
            raise InputError(f"The directory {name} holds no {SUPPORTED_FILE_TYPES} file.")
        table_sources, joined_files = _find_nccs_sources(
            files if is_directory else _list_siblings(path)
        )
        for source in table_sources:
            if is_directory or path in source.parts:
                sources[source.location] = source
        for file in files:
            if file in joined_files and (
                is_directory or any(path in s.parts for s in table_sources)
            ):
                continue
            if get_suffix(file) == ".xml":
                xml_files[path if is_directory else path.parent].add(file)
            elif not is_directory or file not in sources:
                sources[file] = Source(
                    file, _compute_version_token([file]), Path(file), is_explicit=not is_directory
                )
    return [*sources.values(), *(_create_xml_source(*item) for item in xml_files.items())]


def find_joined_location(path: Path) -> str | None:
    """Return the location of the source that `path` is a part of, if it is one of NCCS's tables."""
    sources, _ = _find_nccs_sources(_list_siblings(path))
    return next((source.location for source in sources if path in source.parts), None)


def _list_siblings(path: Path) -> list[str]:
    """Return the files beside one of NCCS's tables, and nothing for any other file."""
    if not path.is_file() or not detect_part(str(path)):
        return []
    return [
        str(file) for file in path.parent.iterdir() if file.is_file() and not is_hidden(file.name)
    ]


def _find_nccs_sources(files: Iterable[str]) -> tuple[list[Source], set[str]]:
    """Return a source for each year of NCCS's tables, and the files that those replace."""
    groups, joined_files = group_tables(files, detect_part)
    sources = [
        Source(
            group[0],
            _compute_version_token(group),
            Path(group[0]),
            is_explicit=False,
            collection=nccs.COLLECTION,
            parts=tuple(map(Path, group)),
        )
        for group in groups
    ]
    return sources, joined_files


def find_outdated_sources(workspace: WorkspacePaths, catalog: Catalog) -> Iterator[Source]:
    """Yield the local sources and kept downloads that another version of the reader read."""
    for location, record in catalog.sources.items():
        if record.reader_fingerprint != compute_reader_fingerprint() and (
            source := find_available_source(workspace, location, record)
        ):
            yield source


def find_available_source(
    workspace: WorkspacePaths, location: str, record: SourceRecord
) -> Source | None:
    """Return a source of the lake, if it can be read again without the network."""
    path = Path(location)
    if "://" in location:
        from pulse990.tasks.sources.remote import get_download_path

        for path in get_download_path(workspace, location, record.version_token, "").glob("[!.]*"):
            source = Source(
                location,
                record.version_token,
                path,
                is_explicit=False,
                collection=record.collection,
                parts=tuple(sorted(path.glob("*/F9-*"), key=lambda part: part.name)),
            )
            if compute_total_size(source.table_paths) == record.size:
                return source
    elif record.collection == nccs.COLLECTION:
        sources, _ = _find_nccs_sources(_list_siblings(path))
        return next((source for source in sources if source.location == location), None)
    elif path.is_file():
        return Source(location, _compute_version_token([location]), path, is_explicit=False)
    elif path.is_dir() and (files := _find_available_returns(workspace, location, record)):
        return _create_xml_source(path, files)
    return None


def rebase_source(source: str, location: str, record: SourceRecord) -> str:
    """Return a row's `source` as a path under `location`, to which the record may have moved."""
    for parent in (location, *record.former_locations):
        if is_within(source, parent):
            return location + source.removeprefix(parent)
    return source


def _compute_version_token(files: Iterable[str]) -> str:
    stats = ((file, os.stat(file)) for file in files)  # noqa: PTH116
    return compute_fingerprint([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats])


def _create_xml_source(directory: Path, files: Iterable[str]) -> Source:
    sorted_files = sorted(files)
    return Source(
        str(directory),
        _compute_version_token(sorted_files),
        directory,
        {file: file for file in sorted_files},
    )


def _find_available_returns(
    workspace: WorkspacePaths, location: str, record: SourceRecord
) -> list[str]:
    from pulse990.tasks.storage.lake import list_row_sources

    if not record.batch or Catalog.load(workspace).find_corrupt_file(workspace, record.batch):
        return []
    files = [
        rebase_source(name, location, record) for name in list_row_sources(workspace, record.batch)
    ]
    return [file for file in files if get_suffix(file) == ".xml" and Path(file).is_file()]


def _walk_files(directory: Path, workspace: WorkspacePaths) -> Iterator[str]:
    internal_paths = {str(path) for path in workspace.internal_directories}
    for parent, subdirectories, files in os.walk(directory):
        prefix = parent.rstrip(os.sep) + os.sep
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not is_hidden(name) and prefix + name not in internal_paths
        )
        for name in sorted(files):
            if get_suffix(name) in SUFFIXES and not is_hidden(name):
                yield prefix + name
