"""Input past the limits, read by a process whose memory and processor time are capped."""

import resource
import struct
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from tests.support import (
    HEADER,
    build_environment,
    build_return_xml,
    read_export,
    write_archive,
    write_file,
)

# A third of it is address space that Arrow reserves and never touches.
MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 3 << 30, 60
INGEST = """
import sys
from pulse990.schemas.errors import InputError
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import ingest_paths
try:
    ingest_paths(WorkspacePaths.locate(), sys.argv[1])
except InputError as error:
    print(error)
"""


def ingest_with_limits(path):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))

    process = subprocess.run(
        [sys.executable, "-c", INGEST, path],
        capture_output=True,
        text=True,
        preexec_fn=set_limits,
        # Each thread's stack counts against the cap.
        env=build_environment(OMP_NUM_THREADS="2", PYTHONSAFEPATH=""),
    )
    assert process.returncode == 0, process.stderr[-2000:]
    return process.stdout


def add_repeated(file, name, head, part, megabytes, tail=""):
    block = (part * ((1 << 20) // len(part))).encode()
    with file.open(name, "w") as member:
        for piece in (head.encode(), *[block] * megabytes, tail.encode()):
            member.write(piece)


@pytest.mark.slow
def test_oversized_and_malformed_members_are_rejected_and_a_500_mb_return_is_read(
    workspace, tmp_path
):
    head, end, tail = build_return_xml(ein="007654321").partition("</IRS990>")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    path = tmp_path / "in" / "a.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        add_repeated(file, "false-size.xml", "<Return>", " ", 300)
        add_repeated(file, "endless.xml", "<Return>", " ", 1025)
        add_repeated(file, "deep.xml", head, "<a>", 30)
        add_repeated(file, "wide.xml", head, "<a/>", 40, end + tail)
        add_repeated(file, "long.xml", head + end, "<GrantAmt>12</GrantAmt>", 500, tail)
        nested = "<a>" * 200_000 + "5" + "</a>" * 200_000
        file.writestr("nested.xml", build_return_xml(revenue=1234).replace(">1234<", f">{nested}<"))
        declared = f'<!DOCTYPE r [<!ENTITY e0 "ha">{entities}]><Return '
        file.writestr(
            "laughs.xml", build_return_xml().replace("<Return ", declared).replace("Trust", "&e12;")
        )
        file.writestr("../../outside.xml", build_return_xml(ein="001111111"))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"false-size.xml") - 22, 5000)
    ingest_with_limits(write_file(path, content))

    filings = read_export(workspace, "filings").set_index("filing_id")
    assert sorted(filings.index) == ["laughs", "long", "nested", "outside"]
    assert (filings.revenue["long"], filings["name"]["laughs"]) == (1000, "Example &e12;")
    assert not list(tmp_path.parent.rglob("outside.xml"))
    assert read_export(workspace, "rejected").reason.sort_values().tolist() == [
        "deep.xml is damaged or truncated: start-end tags mismatch",
        "endless.xml is larger than the limit of 1 GB",
        "false-size.xml is damaged: it cannot be decompressed",
        "revenue is blank",
        "wide.xml is truncated, or its main form is over 32 MB",
    ]


def test_zipped_table_with_oversized_header_is_rejected_unread(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = bytearray(write_archive(tmp_path / "a.zip", {"t.csv": HEADER}).read_bytes())
    struct.pack_into("<Q", content, content.rindex(b"t.csv") + 9, 5 << 30)
    assert "t.csv is over the limit of 4 GB" in ingest_with_limits(
        write_file(tmp_path / "a.zip", content)
    )


def test_workbook_cell_limit_counts_a_distant_cell(workspace, tmp_path):
    def write_workbook_with_cell(corner):
        with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
            book.add_worksheet()
            sheet = book.add_worksheet()
            sheet.write_row("B3", HEADER.split(","))
            sheet.write_row("B5", ["123456789", 2020, 4, 3, 2, 1])
            sheet.write(corner, "x")
        return path

    assert "a.xlsx as a workbook: Cell limit" in ingest_with_limits(
        write_workbook_with_cell("XFD1048576")
    )
    ingest_with_limits(write_workbook_with_cell("H1048576"))
    assert read_export(workspace, "filings")[["source_row", "revenue"]].values.tolist() == [[5, 4]]


def test_impossible_dates_and_amounts_never_reach_the_panel(workspace, tmp_path):
    rows = ["2020-12-31,1e30", "2020-12-31,NaN", "2020-12-31,inf", "9999-12-31,5", "2020-12-31,5"]
    lines = (f"10000000{number},1,1,1,{row}" for number, row in enumerate(rows))
    write_file(
        tmp_path / "in/t.csv",
        "\n".join(["ein,expenses,assets,liabilities,period_end,revenue", *lines]),
    )
    far_future_returns = [
        build_return_xml().replace(old, new)
        for old, new in (("2020-12", "9999-12"), ("2020-01", "9999-01"))
    ]
    write_archive(tmp_path / "in/a.zip", far_future_returns)
    ingest_with_limits(tmp_path / "in")
    assert read_export(workspace, "panel").ein.tolist() == ["100000004"]
    assert len(read_export(workspace, "rejected")) == 6
