import csv
import math
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from python_calamine import CalamineWorkbook

from pulse990.flows.cli.main import pulse990
from pulse990.schemas.columns import SCORES
from pulse990.schemas.errors import InputError
from pulse990.tasks.export import sheet_rows, workbook
from pulse990.tasks.export.files import require_safe_output
from pulse990.tasks.export.tables import export_table
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)

NAMES = ['=HYPERLINK("http://example.invalid")', "{=1+1}", "@SUM(A1)", 'A "quoted", name']


@pytest.fixture
def lake(workspace, tmp_path):
    returns = [
        build_return_xml(f"00123456{n}", name=name, revenue=-5) for n, name in enumerate(NAMES)
    ]
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns))
    return workspace


def test_names_stay_text_in_excel(lake, tmp_path):
    export_table(lake, "filings", tmp_path / "out.xlsx", None, None)
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    columns = {cell.value: [row[index] for row in rows] for index, cell in enumerate(header)}
    assert [(cell.value, cell.data_type) for cell in columns["name"]] == [(n, "s") for n in NAMES]
    assert (columns["ein"][0].value, columns["revenue"][0].value) == ("001234560", -5)


def test_excel_cells_keep_their_values_types_and_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet_rows, "_BATCH_CELL_COUNT", 16)
    columns = {
        "name": [" padded ", "<r>A & B</r>", None, "a\x01b\r\n_x0041_ é"],
        "revenue": [0, None, -5, 10**12],
        "p_deficit": [0.1, 1e-9, None, 1 / 3],
        "on_watchlist": [True, False, None, True],
        "period_end": [date(2023, 6, 30), None, date(1900, 2, 1), date(1969, 12, 31)],
        "unknown": [None] * 4,
    }
    table = pa.table(columns)
    workbook.write_workbook(table, tmp_path / "out.xlsx", "Scores", SCORES)
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    assert book.sheet_names == ["Scores", "Definitions"]
    assert book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:] == [
        ["" if value is None else value for value in row.values()] for row in table.to_pylist()
    ]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx", read_only=True).active
    assert sheet.calculate_dimension() == "A1:F5"
    formats = [SCORES[name].number_format for name in list(columns)[:4]]
    assert [cell.number_format for cell in sheet[2][:5]] == [*formats, "yyyy-mm-dd"]


def test_excel_marks_non_finite_numbers_and_truncates_long_text(tmp_path):
    moment = datetime(2024, 1, 2, 3, 4, 5)
    columns = {
        "ratio": [math.nan, math.inf, 2.5],
        "text": ["é" * 40_000, "", "x"],
        "time": [moment.replace(tzinfo=UTC)] * 3,
    }
    workbook.write_workbook(pa.table(columns), tmp_path / "out.xlsx", "Table", {})
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1:] == [
        ("#NUM!", "é" * 32_767, moment),
        ("#DIV/0!", None, moment),
        (2.5, "x", moment),
    ]


def test_names_stay_text_in_csv_and_read_back_the_same(lake, tmp_path):
    export_table(lake, "filings", tmp_path / "out.csv", None, None)
    with (tmp_path / "out.csv").open() as file:
        assert not any(row["name"][0] in "=@" for row in csv.DictReader(file))
    other_workspace = WorkspacePaths(tmp_path / "other")
    ingest_paths(other_workspace, tmp_path / "out.csv")
    compared_columns = read_export(lake, "filings").columns.drop(
        ["filing_id", "is_xml", "source", "source_row"]
    )
    pd.testing.assert_frame_equal(
        read_export(other_workspace, "filings")[compared_columns],
        read_export(lake, "filings")[compared_columns],
    )


def test_table_over_the_excel_row_limit_is_rejected(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        export_table(lake, "filings", tmp_path / "out.xlsx", None, None)
    assert not list(tmp_path.glob("*out.xlsx"))


def test_region_filters_the_table(lake):
    assert len(read_export(lake, "panel", "mohawk-valley")) == len(NAMES)
    assert read_export(lake, "panel", "Ohio").empty


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_export_never_overwrites_a_source(workspace, tmp_path, link):
    content = f"{HEADER}\n001234567,2020,4,3,2,1"
    output_path = source = write_file(tmp_path / "source.csv", content)
    ingest_paths(workspace, source)
    if link:
        link(output_path := tmp_path / "link.csv", source)
    with pytest.raises(InputError, match="a source of the lake"):
        export_table(workspace, "panel", output_path, None, None)
    assert output_path.read_text() == content


def test_export_never_writes_into_the_state_of_the_home(lake, tmp_path):
    (tmp_path / "link").symlink_to(lake.lake)
    batch_path = lake.list_batch_paths()[0]
    for output_path in (batch_path, tmp_path / "link" / batch_path.relative_to(lake.lake)):
        with pytest.raises(InputError, match="state of the home"):
            export_table(lake, "panel", output_path, None, None)
    for _ in range(2):
        assert export_table(lake, "panel", lake.root / "panel.csv", None, None) == len(NAMES)


def test_an_input_or_a_file_in_an_input_directory_is_not_a_safe_output(workspace, tmp_path):
    path = write_file(tmp_path / "inbox/a.csv", HEADER)
    for input_path in (path, path.parent):
        with pytest.raises(InputError, match="an input of this command"):
            require_safe_output(workspace, tmp_path / "inbox/../inbox/a.csv", [input_path])


def test_simulate_never_overwrites_a_source(workspace, tmp_path):
    path = write_file(tmp_path / "simulated_2023_990.csv", f"{HEADER}\n001234567,2020,4,3,2,1")
    ingest_paths(workspace, path)
    result = CliRunner().invoke(pulse990, ["simulate", str(tmp_path), "--format", "table"])
    assert "a source of the lake" in str(result.exception)
    assert path.read_text().endswith("4,3,2,1")
