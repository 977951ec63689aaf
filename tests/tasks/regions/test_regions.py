import pytest
import xlsxwriter
import zipcodes
from click.testing import CliRunner

from pulse990.flows.cli.main import pulse990
from pulse990.schemas.errors import InputError
from pulse990.schemas.geography import load_zip_locations
from pulse990.schemas.region import find_county
from pulse990.schemas.states import STATES
from pulse990.schemas.yaml_files import read_yaml
from pulse990.tasks.regions.members import list_member_eins
from pulse990.tasks.regions.registry import load_region, normalize_region_name
from pulse990.tasks.storage.settings import load_settings
from tests.support import HEADER, ingest_paths, write_file

LAKE = f"""{HEADER},state,zip,ntee,subsection
010000001,2019,100,1,1,1,NY,13501,B20,3
010000001,2020,100,1,1,1,MA,01002,B20,3
010000002,2020,900,1,1,1,NY,13501,P20,3
010000003,2020,500,1,1,1,NY,13676,,6
010000004,2020,500,1,1,1,,,,
"""


def run_regions(*arguments):
    return CliRunner().invoke(pulse990, ["regions", *map(str, arguments)], catch_exceptions=False)


def list_member_digits(workspace, name):
    return [int(ein[-1]) for ein in list_member_eins(workspace, load_region(workspace, name))]


@pytest.fixture
def lake(workspace, tmp_path):
    ingest_paths(workspace, write_file(tmp_path / "lake.csv", LAKE))
    return workspace


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("states: new york", [2, 3]),
        ("counties: {NY: [ONEIDA]}", [2]),
        ("counties:\n  ny: Saint Lawrence County", [3]),
        ("zips: [01002]", [1]),
        ("eins: [010000004, 01-0000002]", [2, 4]),
        ("states: [NY]\neins: [010000001]\nmin_revenue: $600", [1, 2]),
        ("states: [NY, MA]\nsectors: [p, B2]", [1, 2]),
        ("everywhere: true\nsubsections: 501(c)(6)", [3]),
    ],
)
def test_region_file_selects_members(lake, content, expected):
    write_file(lake.regions / "mine.yaml", content)
    assert list_member_digits(lake, "mine") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("counties: {NY: [Onieda]}", "Did you mean Oneida?"),
        ("counties: {OH: [Herkimer]}", "no county 'Herkimer' in OH.*There is one in NY"),
        ("counties: {VA: [Richmond]}", "ambiguous.*'Richmond County, VA' or 'Richmond city, VA'"),
        ("counties: {CT: [Capitol Planning Region]}", "old counties.*Hartford County"),
        ("sates: [NY]", "unknown key 'sates'. Did you mean states?"),
        ("states: [NY]\nstates: [MA]", "line 2: the key 'states' is there twice"),
        ("counties:\n  NY: Essex\n  NY: Erie", "line 3: the key 'NY' is there twice"),
        ("title: Café".encode("cp1252"), "not UTF-8"),
        ("title: Empty", "a region needs"),
    ],
)
def test_invalid_region_file_error_names_the_cause(workspace, content, message):
    write_file(workspace.regions / "mine.yaml", content)
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        load_region(workspace, "mine")


def test_add_enables_the_region_and_keeps_the_settings_comments(lake):
    write_file(lake.settings, "# Ours\nregions: [ny]  # first\n")
    added = run_regions(
        "add", "North", "--state", "NY", "--county", "st. lawrence", "--zip", "01002"
    )
    assert "matches 2 organizations" in added.output
    assert list_member_digits(lake, "north") == [1, 3]
    assert load_settings(lake).regions == ["ny", "north"]
    assert "# first" in lake.settings.read_text()
    assert "St. Lawrence County" in run_regions("show", "north").output
    assert "north  (nightly)" in run_regions("list").output


@pytest.mark.parametrize("name", ["../outside", "a/b", "ny", "mohawk-valley"])
def test_add_rejects_path_traversal_and_built_in_names(workspace, name):
    with pytest.raises(InputError):
        run_regions("add", name, "--state", "NY")
    assert not list(workspace.root.parent.rglob("*.yaml"))


@pytest.mark.parametrize(
    "content",
    [
        "Grantees\n\nName;Grantee EIN\nA;01-0000001\nB;10000004\n;\nC;999999999\n",
        "010000001\n010000004\n999999999",
        [["Name", "Tax ID"], ["A", 10000001], ["B", "01-0000004"], ["C", 999999999]],
    ],
)
def test_add_reads_eins_from_a_spreadsheet(lake, tmp_path, content):
    if isinstance(content, str):
        path = write_file(tmp_path / "grantees.csv", content)
    else:
        with xlsxwriter.Workbook(path := tmp_path / "grantees.xlsx") as book:
            sheet = book.add_worksheet()
            for row_index, row in enumerate(content):
                sheet.write_row(row_index, 0, row)
    assert (
        "no filing is there for 1 listed EIN" in run_regions("add", "ours", "--eins", path).output
    )
    assert list_member_digits(lake, "ours") == [1, 4]


def test_invalid_ein_in_a_spreadsheet_is_an_error(workspace, tmp_path):
    path = write_file(tmp_path / "grantees.csv", "ein\n123456789\npending\n")
    with pytest.raises(InputError, match="row 3: 'pending' is not an EIN"):
        run_regions("add", "ours", "--eins", path)


def test_scalars_stay_text_through_save_and_load(workspace):
    run_regions("add", "mine", "--title", "NO", "--zip", "01234", "--ein", "001234567")
    assert read_yaml(workspace.regions / "mine.yaml") == {
        "title": "NO",
        "zips": ["01234"],
        "eins": ["001234567"],
    }
    path = write_file(workspace.regions / "other.yaml", "title: NO\nzips: [01234]".encode("utf-16"))
    assert read_yaml(path) == {"title": "NO", "zips": ["01234"]}


def test_built_in_regions(workspace):
    assert normalize_region_name(workspace, "New York") == "ny"
    assert len(load_region(workspace, "mohawk-valley-six").counties["NY"]) == 6


def test_every_county_name_of_the_zip_data_loads_as_the_county_of_its_zip_codes():
    """Version 0.1.0 wrote these names into region files."""
    examples = {(row["state"], row["county"]): row["zip_code"] for row in zipcodes.list_all()}
    for (state, name), zip_code in examples.items():
        if name and state in STATES:
            assert find_county(name, [state]) == load_zip_locations()[zip_code]
