import pytest

from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.grantees import read_grantee_table
from pulse990.tasks.readers.grants import parse_grants
from tests.support import write_file

HEADER = "Grantee,EIN,Amount,Budget"
ROW = "Elm Trust,01-2345678,25,raised in millions"


def read_grants(tmp_path, content):
    table = read_grantee_table(write_file(tmp_path / "g.csv", content), {"grant": "Amount"})
    return parse_grants(table, "g.csv")


@pytest.mark.parametrize(
    ("units_row", "expected"),
    [(",,$,", 25), (",,($000),", 25_000), (",,USD,$000", 25), (",,thousands,$", 25_000)],
)
def test_units_row_scales_the_grant_and_is_no_grantee(tmp_path, units_row, expected):
    assert read_grants(tmp_path, f"{HEADER}\n{units_row}\n{ROW}").grant.tolist() == [expected]


def test_first_row_with_only_a_grant_is_kept(tmp_path):
    assert read_grants(tmp_path, f"{HEADER}\n,,$500,\n{ROW}").grant.tolist() == [500, 25]


def test_footnote_scales_the_grant(tmp_path):
    assert read_grants(tmp_path, f"{HEADER}\n{ROW}\n\nAmounts in thousands").grant[0] == 25_000


def test_empty_file_is_named_as_empty(tmp_path):
    with pytest.raises(InputError, match="it is empty"):
        read_grants(tmp_path, "")
