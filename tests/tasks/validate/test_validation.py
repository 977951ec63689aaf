import pytest

from pulse990.schemas.errors import InputError
from pulse990.tasks.storage.catalog import Catalog
from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)


def write_table(path, valid_count, blank_count):
    revenues = ["5"] * valid_count + [""] * blank_count
    rows = [f"{100000000 + n},2020,{revenue},4,3,2" for n, revenue in enumerate(revenues)]
    return write_file(path, "\n".join([HEADER, *rows]))


def test_unusual_values_are_kept_and_counted(workspace, tmp_path):
    ingest_paths(
        workspace,
        write_archive(
            tmp_path / "a.zip",
            [build_return_xml(net_assets=-7), build_return_xml("007654321", expenses=0)],
        ),
    )
    actual = {
        result.check: result.row_count
        for result in Catalog.load(workspace).total.check_results
        if result.row_count
    }
    assert actual == {
        "net_assets is negative": 1,
        "assets less liabilities is not net assets": 1,
        "expenses are zero": 1,
    }
    assert len(read_export(workspace, "panel")) == 2


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ein": "12AB"}, "ein is not nine digits"),
        ({"revenue": None}, "revenue is blank"),
        ({"year": 9998}, "year is before 1980 or in the future"),
    ],
)
def test_unusable_filing_is_kept_as_filed_and_rejected(workspace, tmp_path, fields, reason):
    ingest_paths(
        workspace, write_archive(tmp_path / "a.zip", {"bad.xml": build_return_xml(**fields)})
    )
    assert read_export(workspace, "filings").filing_id.tolist() == ["bad"]
    assert read_export(workspace, "rejected")[["filing_id", "reason"]].values.tolist() == [
        ["bad", reason]
    ]


@pytest.mark.parametrize(("valid_count", "blank_count"), [(10, 10), (0, 19)])
def test_batch_at_the_rejection_threshold_is_committed(
    workspace, tmp_path, valid_count, blank_count
):
    ingest_paths(workspace, write_table(tmp_path / "t.csv", valid_count, blank_count))
    assert Catalog.load(workspace).total.unusable_count == blank_count


def test_batch_is_rejected_until_its_file_changes(workspace, tmp_path):
    path = write_table(tmp_path / "t.csv", 9, 11)
    with pytest.raises(InputError, match=r"11 of its 20 rows are unusable \(revenue is blank"):
        ingest_paths(workspace, path)
    ingest_paths(workspace, path)
    assert read_export(workspace, "filings").empty
    ingest_paths(workspace, write_table(path, 20, 0))
    assert len(read_export(workspace, "filings")) == 20
    assert read_export(workspace, "rejected").empty


def test_rejected_new_version_keeps_the_earlier_rows(workspace, tmp_path):
    ingest_paths(workspace, write_table(tmp_path / "t.csv", 20, 0))
    with pytest.raises(InputError):
        ingest_paths(workspace, write_table(tmp_path / "t.csv", 0, 30))
    assert len(read_export(workspace, "panel")) == 20


def test_revenue_blank_on_every_ez_rejects_the_batch(workspace, tmp_path):
    members = [build_return_xml(f"{100000000 + n}", form="990EZ", revenue=None) for n in range(20)]
    with pytest.raises(InputError, match="revenue is blank"):
        ingest_paths(workspace, write_archive(tmp_path / "a.zip", members))


def test_blank_total_in_a_table_is_not_zero(workspace, tmp_path):
    rows = ["2019,,4,3,2", "2020,5,,3,2", "2021,5,4,,2", "2022,5,4,3,"]
    content = "\n".join([f"{HEADER},form", *(f"001234567,{row},990EZ" for row in rows)])
    ingest_paths(workspace, write_file(tmp_path / "t.csv", content))
    assert read_export(workspace, "rejected").reason.tolist() == [
        "row 2: revenue is blank",
        "row 3: expenses is blank",
        "row 4: assets is blank",
    ]
    assert read_export(workspace, "panel")[["year", "liabilities"]].values.tolist() == [[2022, 0]]
