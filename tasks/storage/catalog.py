"""The lake's index of sources and batches. Saving it commits a batch."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from pulse990.schemas.errors import InputError
from pulse990.schemas.stored_keys import map_stored_keys
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.storage.checksums import compute_crc
from pulse990.tasks.storage.outputs import read_json, write_text
from pulse990.tasks.storage.workspace import WorkspacePaths

FORMAT_VERSION = 2

# By batch, in ingestion order: the CRC-32 of each table's file.
type BatchChecksums = dict[str, dict[str, int | None]]


class CheckResult(BaseModel):
    """How many of a batch's rows failed one expectation."""

    model_config = map_stored_keys(row_count="rows")

    check: str
    rejects: bool
    row_count: int


class Batch(BaseModel):
    """The counts of one archive, table or directory of returns."""

    model_config = map_stored_keys(
        check_results="findings",
        filing_count="filings",
        unusable_count="unusable",
        unreadable_file_count="unreadable_files",
        simulated_count="simulated",
        directory_row_count="listed",
    )

    filing_count: int = 0
    unusable_count: int = 0
    unreadable_file_count: int = 0
    other_forms: dict[str, int] = {}
    simulated_count: int = 0
    # Entries in the directory of organizations.
    directory_row_count: int = 0
    filings_by_year: dict[int, int] = {}
    check_results: list[CheckResult] = []
    # The CRC-32 of each table's file.
    crcs: dict[str, int | None] = {}

    def describe(self) -> str:
        parts = [format_count(self.filing_count, "filing")]
        if self.unusable_count:
            parts[0] += f" ({self.unusable_count:,} unusable)"
        if self.directory_row_count:
            parts = [
                *parts[: bool(self.filing_count)],
                f"details of {format_count(self.directory_row_count, 'organization')}",
            ]
        if self.unreadable_file_count:
            noun = "unreadable item" if self.directory_row_count else "unreadable file"
            parts.append(f"{format_count(self.unreadable_file_count, noun)} set aside")
        if self.other_forms:
            parts.append(f"{sum(self.other_forms.values()):,} of other forms skipped")
        return ", ".join(parts)

    @classmethod
    def combine(cls, batches: list[Batch]) -> Batch:
        check_results = Counter[tuple[str, bool]]()
        other_forms, by_year = Counter[str](), Counter[int]()
        for batch in batches:
            check_results.update(
                {(result.check, result.rejects): result.row_count for result in batch.check_results}
            )
            other_forms.update(batch.other_forms)
            by_year.update(batch.filings_by_year)
        return cls(
            filing_count=sum(batch.filing_count for batch in batches),
            unusable_count=sum(batch.unusable_count for batch in batches),
            unreadable_file_count=sum(batch.unreadable_file_count for batch in batches),
            simulated_count=sum(batch.simulated_count for batch in batches),
            directory_row_count=sum(batch.directory_row_count for batch in batches),
            other_forms=dict(sorted(other_forms.items())),
            filings_by_year=dict(sorted(by_year.items())),
            check_results=[
                CheckResult(check=check, rejects=rejects, row_count=row_count)
                for (check, rejects), row_count in check_results.items()
            ],
        )


class SourceRecord(BaseModel):
    """The state of the source at one location, when it was last read."""

    model_config = map_stored_keys(
        version_token="stamp", reader_fingerprint="declarations", rejection_reason="refusal"
    )

    # From sizes and modification times. While it is unchanged, the source is not opened.
    version_token: str
    reader_fingerprint: str
    checksum: str = ""
    size: int | None = None
    # The last accepted batch. It stays in the lake when a later version of the file is rejected.
    batch: str | None = None
    rejection_reason: str | None = None
    columns: dict[str, str] = {}
    collection: str | None = None
    # The checksum of the version that `batch` was read from. `checksum` may be a rejected one's.
    batch_checksum: str = ""
    # The position of `batch` in the ingestion order, from 1.
    sequence: int = 0
    # Batches with the years that only earlier versions held, and each one's `sequence`.
    retained: dict[str, int] = {}
    # Where the source was before it moved. Its rows' `source` column may name any of these.
    former_locations: list[str] = []

    @property
    def batch_sequences(self) -> dict[str, int]:
        return self.retained | ({self.batch: self.sequence} if self.batch else {})

    @property
    def batch_names(self) -> list[str]:
        return list(self.batch_sequences)


def is_within(location: str, parent: str) -> bool:
    """Return whether `location` is `parent`, or a file, member or sheet inside it."""
    return location == parent or location.startswith(tuple(parent + s for s in ("/", os.sep, "!")))


def move_record(records: dict[str, SourceRecord], old_location: str, new_location: str) -> None:
    record = records[new_location] = records.pop(old_location)
    record.former_locations = sorted({*record.former_locations, old_location} - {new_location})


def find_corrupt_batch_file(
    get_path: Callable[[str, str], Path], batch_name: str, crcs: dict[str, int | None]
) -> Path | None:
    for table, crc in crcs.items():
        if compute_crc(path := get_path(table, batch_name)) != crc:
            return path
    return None


class Catalog(BaseModel):
    format: int = FORMAT_VERSION
    sources: dict[str, SourceRecord] = {}
    batches: dict[str, Batch] = {}
    # Sources that were forgotten and not purged.
    forgotten: dict[str, SourceRecord] = {}
    # The home at the last save, if it contains the lake.
    home_root: str | None = None

    @classmethod
    def load(cls, workspace: WorkspacePaths) -> Catalog:
        if not workspace.catalog.exists():
            return cls()
        stored = read_json(workspace.catalog)
        if stored["format"] > FORMAT_VERSION:
            raise InputError(
                f"The lake in {workspace.root} has format {stored['format']}, and this pulse990 "
                f"reads up to {FORMAT_VERSION}. Upgrade pulse990."
            )
        catalog = cls.model_validate(stored)
        catalog._fill_missing_history()
        if catalog.home_root not in (None, str(workspace.root)) and not workspace.lake_location:
            catalog._rebase_locations(str(catalog.home_root), str(workspace.root))
        return catalog

    def _fill_missing_history(self) -> None:
        """Complete the records of version 0.1, which are listed in order of first ingestion."""
        for record in self.sources.values():
            if record.batch and not record.sequence:
                record.sequence = self.get_next_sequence()
                record.batch_checksum = "" if record.rejection_reason else record.checksum

    def _rebase_locations(self, old_root: str, new_root: str) -> None:
        for records in (self.sources, self.forgotten):
            for location in [name for name in records if is_within(name, old_root)]:
                if (new_location := new_root + location.removeprefix(old_root)) not in records:
                    move_record(records, location, new_location)

    def get_next_sequence(self) -> int:
        return 1 + max((record.sequence for record in self.sources.values()), default=0)

    def list_batches(self) -> list[str]:
        """Return the names of the batches in ingestion order."""
        sequences = dict.fromkeys(self.batches, 0)
        for record in self.sources.values():
            for name, sequence in record.batch_sequences.items():
                sequences[name] = max(sequences[name], sequence)
        return sorted(sequences, key=lambda name: (sequences[name], name))

    def get_batch_checksums(self) -> BatchChecksums:
        return {name: self.batches[name].crcs for name in self.list_batches()}

    def summarize_source(self, record: SourceRecord) -> Batch | None:
        batches = [self.batches[name] for name in record.batch_names]
        return Batch.combine(batches) if batches else None

    def record_source(self, workspace: WorkspacePaths, location: str, record: SourceRecord) -> None:
        self.sources[location] = record
        self.forgotten.pop(location, None)
        self.commit(workspace)

    def commit(self, workspace: WorkspacePaths) -> None:
        """Save, and move each batch that no source refers to into `replaced/`."""
        referenced = {name for source in self.sources.values() for name in source.batch_names}
        self.batches = {name: batch for name, batch in self.batches.items() if name in referenced}
        self._save(workspace)
        # Includes those of a killed run, so that the directories match the catalog.
        for path in workspace.list_batch_paths():
            if path.stem not in referenced:
                replaced = workspace.get_replaced_path(path.parent.name, path.stem)
                replaced.parent.mkdir(parents=True, exist_ok=True)
                path.replace(replaced)

    def find_corrupt_file(self, workspace: WorkspacePaths, batch_name: str) -> Path | None:
        return find_corrupt_batch_file(
            workspace.get_batch_path, batch_name, self.batches[batch_name].crcs
        )

    def find_corrupt_batches(self, workspace: WorkspacePaths) -> dict[str, Path]:
        return {
            name: path for name in self.batches if (path := self.find_corrupt_file(workspace, name))
        }

    def verify_checksums(self, workspace: WorkspacePaths) -> None:
        for batch, path in self.find_corrupt_batches(workspace).items():
            source = next(
                location for location, record in self.sources.items() if batch in record.batch_names
            )
            raise InputError(
                f"{path} is damaged or missing. It held {source}: ingest that again, restore the "
                "file from a backup, or `pulse990 forget` the source."
            )

    def clear_stale_rejections(self, workspace: WorkspacePaths) -> None:
        """Clear the rejection of each file that no longer exists. Its earlier batches stay."""
        missing = [
            location
            for location, record in self.sources.items()
            if record.rejection_reason and "://" not in location and not Path(location).exists()
        ]
        for location in missing:
            record = self.sources[location]
            record.rejection_reason, record.version_token, record.checksum = None, "", ""
            if not record.batch_names:
                del self.sources[location]
        if missing:
            self._save(workspace)

    def _save(self, workspace: WorkspacePaths) -> None:
        self.format = FORMAT_VERSION
        self.home_root = None if workspace.lake_location else str(workspace.root)
        write_text(workspace.catalog, self.model_dump_json(indent=1))

    @property
    def total(self) -> Batch:
        return Batch.combine(list(self.batches.values()))
