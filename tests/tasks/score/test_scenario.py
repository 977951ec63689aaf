import json
from datetime import date

import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from prefect.client.orchestration import get_client

from pulse990 import InputError, Workspace
from pulse990.flows.cli.main import pulse990
from pulse990.flows.scenario import scenario
from pulse990.flows.server.deployments import DeploymentOptions, build_deployments
from pulse990.schemas.settings import Settings
from tests.support import HEADER, build_return_xml, ingest_paths, write_archive, write_file

LINES = {"contributions": 600, "government_grants": 400, "program_revenue": 450}
LINES |= {"investment_income": -50, "subsection": 3}


@pytest.fixture
def lake(workspace, tmp_path):
    """Each has revenue 1,000, expenses 900 and net assets 400."""
    returns = [
        build_return_xml("000000001", **LINES, employees=7, depreciation=100, name="=Grants"),
        build_return_xml("000000002", contributions=1000, zip="13350"),
        build_return_xml("000000003", contributions=1000, form="990EZ"),
        build_return_xml("000000004", **LINES, final_return=True),
        # 73 days, a fifth of a year.
        build_return_xml("000000005", **LINES, period_begin=date(2020, 10, 20)),
    ]
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns))
    return Workspace(workspace.root)


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [
        ({"government_grants": "50%"}, [200, 0, None, 1000]),
        ({"government_grants": 50, "contributions": 50}, [300, 500, 500, 1500]),
        ({"government_grants": 100, "contributions": 50}, [500, 500, None, 2500]),
        ({"revenue": 10, "contributions": 100}, [640, 1000, 1000, 3200]),
        ({"revenue": 100, "program_revenue": 100}, [1000, 1000, 1000, 5000]),
        ({"investment_income": 100}, [0, 0, 0, 0]),
    ],
)
def test_each_dollar_is_cut_once_and_annualized(lake, cuts, expected):
    table = lake.run_scenario(cuts=cuts).table.sort_values("ein")
    assert table.revenue_lost.to_numpy(object, na_value=None).tolist() == expected
    assert table.difference_after.equals(table.difference_before - table.revenue_lost)


def test_totals_count_unknown_lines_apart(lake, tmp_path):
    arguments = ["scenario", "--cut", "government_grants=100", "--json", "--out"]
    totals = json.loads(CliRunner().invoke(pulse990, [*arguments, str(tmp_path / "o.csv")]).stdout)
    expected = {"known_count": 3, "unknown_count": 1, "exposed_count": 2, "revenue_lost": 2400}
    expected |= {"deficit_before_count": 0, "new_deficit_count": 2, "exposed_employees": 7}
    expected |= {"runway_under_3_after_count": 0, "runway_under_6_after_count": 1}
    assert expected.items() <= totals.items()
    for name in ("sector", "county", "size"):
        assert sum(group["revenue_lost"] for group in totals[f"by_{name}"]) == 2400
    assert [row["ein"] for row in totals["most_exposed"]] == ["000000005", "000000001"]
    runways = pd.read_csv(tmp_path / "o.csv", index_col="ein").runway_months_after
    assert runways.dropna().to_dict() == {1: 12 * 400 / (300 - 100), 5: 12 * 400 / 1500}


def test_workbook_and_a_region_of_grantees(lake, tmp_path):
    lake.add_region("grantees", eins=["000000001"])
    lake.run_scenario("grantees", {"revenue": 20}, output_path=tmp_path / "o.xlsx")
    table, summary, _ = openpyxl.load_workbook(tmp_path / "o.xlsx")
    assert (table.max_row, table["B2"].value, table["B2"].data_type) == (2, "=Grants", "s")
    assert "1 would lose $200 a year" in summary["A2"].value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cut goverment_grants=5", "Did you mean government_grants"),
        ("--cut revenue=101", "from 0 to 100"),
        ("--cut revenue=-5", "from 0 to 100"),
        ("--cut revenue=nan", "from 0 to 100"),
        ("--cut revenue", "from 0 to 100"),
        ("--cut revenue=0", "No line is cut"),
        ("--cut revenue=5 --cut revenue=6", "cut twice"),
        ("--cut contributions=5", "unknown for all 1 active.*no column"),
        ("ohio --cut revenue=5", "Ohio has no active organization"),
    ],
)
def test_invalid_scenario_names_the_cause(workspace, tmp_path, options, message):
    ingest_paths(workspace, write_file(tmp_path / "t.csv", f"{HEADER}\n123456789,2020,4,3,2,1"))
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(pulse990, ["scenario", *options.split()], catch_exceptions=False)


def test_deployment_has_a_form_and_its_flow_makes_an_artifact(lake, workspace, prefect_server):
    deployments = build_deployments(DeploymentOptions.load(workspace, Settings()), None)
    (form,) = (d._parameter_openapi_schema.properties for d in deployments if d.name == "scenario")
    assert "ny" in form["region"]["enum"] and form["government_grants"]["maximum"] == 100
    assert scenario("ny", government_grants=100)["revenue_lost"] == 2400
    with get_client(sync_client=True) as client:
        path_params = {"key": "scenario-ny"}
        response = client.request("GET", "/artifacts/{key}/latest", path_params=path_params)
    assert r"\=Grants" in response.json()["data"]


def test_real_charities_without_government_grants(workspace, real_data):
    ingest_paths(workspace, real_data / "efile/2023_TEOS_XML_12A.zip")
    totals = Workspace().run_scenario(cuts={"government_grants": 100}).charity_totals
    # Over all 1,714 returns of the 1,691 charities with such grants: 37.8% and 80.2%.
    assert totals["exposed_count"] == 1674
    assert totals["exposed_deficit_before_share"] == pytest.approx(0.378, abs=0.003)
    assert totals["exposed_deficit_after_share"] == pytest.approx(0.802, abs=0.003)
