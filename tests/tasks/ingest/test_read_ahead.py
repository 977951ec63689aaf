import re

import pytest

from pulse990.flows.ingest import ingest
from pulse990.schemas.errors import InputError
from pulse990.tasks.ingest import read_ahead
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.sources.local import find_sources
from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)


def enable_read_ahead(monkeypatch, paths):
    size = max(path.stat().st_size for path in paths)
    monkeypatch.setattr(read_ahead, "_SMALL_SOURCE_BYTES", size + 1)
    monkeypatch.setattr(read_ahead, "count_workers", lambda: 2)


def write_table(path, revenue):
    return write_file(path, f"{HEADER.strip()}\n00000000{revenue},2020,{revenue},1,1,0\n")


def test_workers_stage_in_order_and_return_their_errors_and_logs(
    workspace, tmp_path, prefect_server, monkeypatch, caplog
):
    paths = [write_archive(tmp_path / f"{n}.zip", [build_return_xml(revenue=n)]) for n in range(4)]
    write_file(paths[1], paths[1].read_bytes()[:-200])
    paths.append(write_table(tmp_path / "4.csv", revenue=4))
    enable_read_ahead(monkeypatch, paths)
    with pytest.raises(InputError, match=r"1\.zip is not a whole zip archive"):
        ingest(list(map(str, paths)))
    assert [message for message in caplog.messages if re.fullmatch("Reading [^%]*", message)] == [
        "Reading 4 files in parallel",
        *(f"Reading {path.name}" for path in paths),
    ]
    assert sorted(read_export(workspace, "filings").revenue) == [0, 2, 3, 4]
    assert sorted(read_export(workspace, "panel").revenue) == [3, 4]


def test_source_is_staged_again_if_an_earlier_commit_adds_or_removes_its_batch(
    workspace, tmp_path, monkeypatch
):
    ingest_paths(workspace, write_table(tmp_path / "a.csv", revenue=1))
    # b takes a's former content, and d repeats c.
    revenues = {"a.csv": 2, "b.csv": 1, "c.csv": 3, "d.csv": 3}
    paths = [write_table(tmp_path / name, revenue) for name, revenue in revenues.items()]
    enable_read_ahead(monkeypatch, paths)
    # Every source is staged before the first commit.
    monkeypatch.setattr(
        read_ahead, "map_in_processes", lambda stage, sources, **_: iter(list(map(stage, sources)))
    )
    sources = find_sources(workspace, map(str, paths))
    reader = read_ahead.ReadAhead(workspace, sources)
    for source in sources:
        commit_batch(workspace, reader.stage(source))
    filings = read_export(workspace, "filings").sort_values("revenue")
    assert filings.revenue.tolist() == [1, 2, 3]
    assert filings.source.tolist() == [str(paths[index]) for index in (1, 0, 2)]
