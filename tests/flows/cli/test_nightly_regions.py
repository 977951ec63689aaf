"""What `regions add` and `regions remove` do to the settings file."""

import pytest
from click.testing import CliRunner

from pulse990.flows.cli.main import pulse990
from pulse990.schemas.errors import InputError
from pulse990.tasks.regions.nightly import disable_region, enable_region
from pulse990.tasks.storage.settings import ensure_settings_file, load_settings
from tests.support import write_file

NEXT_SETTING = "\n# How many runs\nkeep_runs: 3\n"


def run_regions(*arguments):
    return CliRunner().invoke(pulse990, ["regions", *arguments], catch_exceptions=False).output


def test_adding_to_unset_regions_keeps_us_and_changes_one_line(workspace):
    ensure_settings_file(workspace)
    before = workspace.settings.read_text()
    for name in ("north", "south"):
        run_regions("add", name, "--state", "VT")
    assert workspace.settings.read_text() == before.replace(
        "regions: []", "regions: [us, north, south]"
    )


@pytest.mark.parametrize(
    ("before", "added", "removed"),
    [
        ("regions: [New York] # a", "regions: [New York, vt] # a", "regions: [] # a"),
        ("regions: ny", "regions: [ny, vt]", "regions: []"),
        ("regions:", "regions: [us, vt]", "regions: [us]"),
        ("regions: # a", "regions: [us, vt] # a", "regions: [us] # a"),
        ("regions: null", "regions: [us, vt]", "regions: [us]"),
        ("regions:\n- ny", "regions:\n- ny\n- vt", "regions: []"),
        (
            "regions:\n  - NY\n  - oh # a",
            "regions:\n  - NY\n  - oh # a\n  - vt",
            "regions:\n  - oh # a",
        ),
    ],
)
def test_edits_keep_the_layout_and_comments(workspace, before, added, removed):
    write_file(workspace.settings, f"# Café\n{before}\n{NEXT_SETTING}")
    enable_region(workspace, "vt")
    assert workspace.settings.read_text() == f"# Café\n{added}\n{NEXT_SETTING}"
    for name in ("ny", "vt"):
        disable_region(workspace, name)
    assert workspace.settings.read_text() == f"# Café\n{removed}\n{NEXT_SETTING}"


@pytest.mark.parametrize(
    "content", ["", "# a", "seed: 0", "{seed: 0}", "\ufeffseed: 0\r\n", "---\nseed: 0\n...", "---"]
)
def test_missing_key_is_added(workspace, content):
    write_file(workspace.settings, content)
    enable_region(workspace, "vt")
    assert load_settings(workspace).regions == ["us", "vt"]


def test_remove_deletes_the_definition_and_entry_but_not_the_results(workspace):
    run_regions("add", "north", "--state", "VT")
    report = write_file(workspace.get_region_directory("north") / "output/report.html", "")
    assert "Its results stay" in run_regions("remove", "North")
    assert load_settings(workspace).regions == ["us"] and "north" not in run_regions("list").split()
    assert report.exists()
    assert "the nightly run reports us" in run_regions("remove", "us")


@pytest.mark.parametrize(
    ("name", "message"), [("nowhere", "no region named"), ("../x", "no region"), ("ny", "built-in")]
)
def test_remove_explains_when_there_is_nothing_to_remove(workspace, name, message):
    with pytest.raises(InputError, match=message):
        run_regions("remove", name)
