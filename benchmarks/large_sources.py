"""`pulse990 ingest` on real returns repeated under new ids: one huge archive, and loose files.

python benchmarks/large_sources.py ARCHIVE.zip DIRECTORY
"""

import copy
import os
import shutil
import sys
import zipfile
from itertools import cycle, islice
from pathlib import Path

from measurement import print_measurement, select_workspace

ARCHIVE_MEMBERS, LOOSE_FILES = 646_000, 100_000


def write_repeated(archive: Path, output_path: Path, ids: range) -> None:
    """Write one member per id. They are copied compressed, which saves many minutes."""
    content = archive.read_bytes()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(output_path, "w") as target:
        members = source.infolist()
        ends = [*(member.header_offset for member in members[1:]), source.start_dir]
        originals = cycle(zip(members, ends, strict=True))
        for member_id, (original, end) in zip(ids, originals, strict=False):
            member = copy.copy(original)
            member.filename = f"{member_id:08}{Path(original.filename).name[8:]}"
            member.header_offset = target.fp.tell()
            target.fp.write(member.FileHeader() + content[end - member.compress_size : end])
            target.filelist.append(member)
        target.start_dir = target.fp.tell()


def ingest(label: str, source: Path, workspace: Path) -> float:
    select_workspace(workspace)
    seconds = print_measurement(label, "ingest", source)
    shutil.rmtree(workspace)
    return seconds


def main(archive: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    workspace, large, loose = directory / "large-home", directory / "large.zip", directory / "loose"
    write_repeated(archive, large, range(ARCHIVE_MEMBERS))
    print(f"{ARCHIVE_MEMBERS:,} members, {large.stat().st_size / 1e9:.1f} GB")
    on_all = ingest("the archive, on all cores", large, workspace)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    on_one = ingest("the archive, on one core", large, workspace)
    os.sched_setaffinity(0, cores)
    print(f"{len(cores)} cores give {on_one / on_all:.2f}x one")

    with zipfile.ZipFile(large) as members:
        members.extractall(loose, islice(members.infolist(), LOOSE_FILES))
    large.unlink()
    ingest(f"{LOOSE_FILES:,} loose files", loose, workspace)
    shutil.rmtree(loose)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
