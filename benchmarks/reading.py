"""Ingesting 13 archives on all cores, by the clock, as a ratio to its peers in the same run.

    python benchmarks/reading.py ARCHIVE.zip

The archives are copies of ARCHIVE.zip under new ids. pulse990's time covers starting the workers,
each archive's SHA-256, every member's CRC, all fields, Great Expectations and the commit. The whole
command adds its imports and a Prefect server. The peers use one core and are timed on a sample,
without imports; irsx's files are unpacked beforehand.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from large_sources import write_repeated
from lxml import etree
from measurement import EXECUTABLE, measure, select_workspace

from pulse990.schemas.fields import FIELDS, FORMS
from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.read_ahead import ReadAhead
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.sources.local import find_sources
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.lake import read_batch
from pulse990.tasks.storage.workspace import WorkspacePaths

ARCHIVE_COUNT = 13
# The peers read every fourth return of one archive.
SAMPLE_STEP = 4
NAMESPACES = {"e": "http://www.irs.gov/efile"}


def write_copies(archive: Path, output_directory: Path) -> None:
    output_directory.mkdir()
    with zipfile.ZipFile(archive) as members:
        member_count = len(members.infolist())
    for index in range(ARCHIVE_COUNT):
        ids = range(index * member_count, (index + 1) * member_count)
        write_repeated(archive, output_directory / f"{index:02}.zip", ids)


def ingest(workspace: WorkspacePaths, path: Path) -> None:
    """Call what the ingest flow's tasks call, in their order."""
    with raise_gc_thresholds():
        sources = find_sources(workspace, [str(path)])
        read_ahead = ReadAhead(workspace, sources)
        for source in sources:
            if source.location in read_ahead.locations:
                commit_batch(workspace, read_ahead.stage(source))
            else:
                commit_batch(workspace, stage_source(workspace, source))


def compile_xpath(prefix: str, paths: str) -> etree.XPath:
    qualified = (
        "/".join(step if step[0] == "@" else f"e:{step}" for step in f"{prefix}/{path}".split("/"))
        for path in paths.split("|")
    )
    return etree.XPath(f"string({'|'.join(qualified)})", namespaces=NAMESPACES, smart_strings=False)


def read_with_lxml(archive: Path, sample: list[zipfile.ZipInfo]) -> None:
    """Read the same fields, under today's names only, into lists of text."""
    header = [compile_xpath("ReturnHeader", f.header.current) for f in FIELDS.values() if f.header]
    queries = {
        form: header
        + [
            compile_xpath(f"ReturnData/IRS{form}", paths.current)
            for field in FIELDS.values()
            if (paths := field.get_paths(form))
        ]
        for form in FORMS
    }
    get_form = compile_xpath("ReturnHeader", "ReturnTypeCd")
    rows = []
    with zipfile.ZipFile(archive) as members:
        for member in sample:
            root = etree.fromstring(members.read(member))
            if (form := get_form(root)) in queries:
                rows.append([query(root) for query in queries[form]])


def prepare_peers(archive: Path, directory: Path) -> tuple[int, dict[str, Callable[[], None]]]:
    """Return the size of a sample of the archive's 990s and EZs, and each peer's reader of it."""
    os.environ["IRSX_CACHE_DIRECTORY"] = str(directory)
    from irsx.xmlrunner import XMLRunner

    # This also completes pulse990's imports in this process.
    ingest(workspace := WorkspacePaths(directory), archive)
    (batch,) = Catalog.load(workspace).list_batches()
    filings = read_batch(workspace, "filings", batch, ["filing_id", "form", "source_row"])
    rows = filings.to_pylist()[::SAMPLE_STEP]
    with zipfile.ZipFile(archive) as members:
        sample = [members.infolist()[row["source_row"] - 1] for row in rows]
        paths = [members.extract(member, directory) for member in sample]
    runner = XMLRunner()

    def read_with_irsx() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            for row, path in zip(rows, paths, strict=True):
                runner.run_sked(row["filing_id"], f"IRS{row['form']}", filepath=path)

    return len(rows), {
        "irsx": read_with_irsx,
        "zipfile + lxml": partial(read_with_lxml, archive, sample),
    }


def measure_seconds(function: Callable[[], None]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def main(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_copies(archive, archives := directory / "archives")
        sample_size, peers = prepare_peers(archive, directory / "peers")
        workspace = WorkspacePaths(directory / "home")
        # Otherwise the kernel writes the copies to disk during the first measurement.
        os.sync()
        seconds = {"pulse990": measure_seconds(partial(ingest, workspace, archives))}
        return_count = Catalog.load(workspace).total.filing_count
        for peer, read in peers.items():
            seconds[peer] = measure_seconds(read) * return_count / sample_size
        select_workspace(directory / "command-home")
        seconds["the whole command"] = measure(EXECUTABLE, "ingest", archives)[0]
    print(f"{return_count:,} returns in {ARCHIVE_COUNT} archives; the peers read {sample_size:,}")
    for reader, elapsed in seconds.items():
        print(
            f"{reader:18} {elapsed:6.1f} s {return_count / elapsed:7,.0f} a second "
            f"{seconds['irsx'] / elapsed:5.1f}x irsx"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
