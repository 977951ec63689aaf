"""`lookup`, `score` and the scores workbook, on a published home."""

import re
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from pulse990.flows.cli.main import pulse990
from pulse990.schemas.columns import SCORES
from pulse990.schemas.errors import InputError
from pulse990.tasks.export.tables import export_table
from pulse990.tasks.report import formats
from pulse990.tasks.score.scoring import score_file
from tests.support import HEADER, read_export, write_file
from tests.tasks.score.conftest import HOSTILE_NAME


def test_lookup_escapes_control_characters(published):
    output = CliRunner().invoke(pulse990, ["lookup", "hyperlink"], color=True).output
    assert HOSTILE_NAME in output and "\x1b" not in output


@pytest.mark.parametrize("query", ["00-9999999", "9999999", "EIN 009999999", "Alert hyperlink"])
def test_lookup_accepts_any_ein_format_or_words_of_the_name(published, query):
    output = CliRunner().invoke(pulse990, ["lookup", *query.split()]).output
    score = read_export(published, "scores", "one").iloc[0]
    assert f"Distress {formats.format_probability(score.p_distressed)}" in output
    assert "$90K" in output and re.search("On the watchlist of: .*one", output)


def test_reading_commands_import_no_slow_library(published, tmp_path):
    write_file(tmp_path / "t.csv", f"{HEADER}\n009999999,2020,4,3,2,1")
    commands = ["lookup pantry", "lookup 9999999", "score t.csv", "portfolio t.csv out.xlsx"]
    commands += ["scenario --cut revenue=5", "track", "export forecasts out.csv", "status"]
    code = (
        "import sys; from pulse990.flows.cli.main import pulse990;"
        f"[pulse990(command.split(), standalone_mode=False) for command in {commands}];"
        "print({'prefect', 'tensorflow', 'great_expectations', 'sklearn'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert "organizations match" in output and output.endswith("set()\n")


def test_score_equals_the_published_scores_and_does_not_modify_the_lake(published, tmp_path):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in published.lake.rglob("*")}

    times_before = get_modification_times()
    expected = read_export(published, "scores").set_index("ein")
    archive_path = published.root.parent / "filings/simulated_2019.zip"
    actual = score_file(published, archive_path, {}).scores.set_index("ein")
    columns = ["p_deficit", "p_distressed", "p_drawdown", "reasons", "tags"]
    pd.testing.assert_frame_equal(actual[columns], expected.loc[actual.index, columns], atol=1e-6)

    ein = expected.query("year == 2019").index[-1]
    table_path = write_file(tmp_path / "t.csv", f"{HEADER}\n{ein},2019,50000,90000,3000,2900")
    revised = score_file(published, table_path, {}).scores.iloc[0]
    assert revised.p_distressed > 5 * expected.p_distressed[ein]
    assert revised["name"] == expected.name[ein] and get_modification_times() == times_before
    with pytest.raises(InputError, match="no usable"):
        score_file(published, write_file(tmp_path / "page.xml", "<html></html>"), {})


def test_scores_workbook_has_headings_formats_and_definitions(published, tmp_path):
    export_table(published, "scores", tmp_path / "out.xlsx", "one", None)
    sheet, definitions = openpyxl.load_workbook(tmp_path / "out.xlsx")
    cells = {heading.value: cell for heading, cell in zip(*sheet.rows, strict=True)}
    assert list(cells) == [column.heading for column in SCORES.values()]
    assert (cells["EIN"].value, cells["Name"].data_type) == ("009999999", "s")
    assert cells["Chance of distress"].number_format == "0%" and cells["Revenue"].value == 50_000
    assert sheet.freeze_panes == "C2" and sheet.auto_filter.ref
    assert definitions.max_row == len(SCORES) + 1
