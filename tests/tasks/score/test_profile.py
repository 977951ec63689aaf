import json
import re
import shutil
from datetime import date

import pandas as pd
import pytest
from click.testing import CliRunner

from pulse990 import InputError, Workspace
from pulse990.flows.cli.main import pulse990
from pulse990.tasks.score.fiscal_years import compute_filing_age_months, get_current_fiscal_years
from tests.support import HEADER, build_return_xml, ingest_paths, write_archive, write_file
from tests.tasks.score.conftest import HOSTILE_NAME


def run_json(*arguments):
    result = CliRunner().invoke(pulse990, [*map(str, arguments), "--json"], catch_exceptions=False)
    return list(map(json.loads, result.stdout.splitlines()))


def test_reasons_and_profiles_quote_the_same_peer_median(published):
    workspace, pattern = Workspace(), r"net assets cover [^;]*similar organizations: ([\d.]+)\)"
    scores = workspace.read_table("scores").set_index("ein")
    quoted = scores.reasons.str.extract(pattern)[0].dropna().drop_duplicates()
    assert len(quoted) > 1
    for ein, median in quoted.items():
        peers = workspace.get_profile(ein).peers
        assert f"{peers.ratios['months_of_reserves']['median']:.1f}" == median
        assert len(peers.nearest) == 10 and ein not in [peer["ein"] for peer in peers.nearest]


def test_json_has_one_object_for_each_line(published):
    (profile,) = run_json("lookup", "009999999")
    forecasts = Workspace().read_table("forecasts", "one")
    assert [row["revenue_p50"] for row in profile["forecasts"]] == forecasts.revenue_p50.tolist()
    assert (profile["ein"], profile["history"][-1]["gap"]) == ("009999999", 100)
    assert profile["runway_months"] == pytest.approx(12 * 100 / 40_000)
    matches = run_json("lookup", "pantry")
    assert [row["ein"] for row in matches] == Workspace().find_organizations("pantry").ein.tolist()
    assert len(run_json("track")[0]["rates"]) == 0


def test_score_joins_supplied_years_to_the_lake_and_reaches_the_current_year(published, tmp_path):
    year = date.today().year
    path = write_file(tmp_path / "t.csv", f"{HEADER}\n009999999,{year - 1},9000,8000,4000,100")
    (profile,) = run_json("score", path)
    history = [(row["year"], row["supplied"]) for row in profile["history"]]
    assert history == [(2019, False), (year - 1, True)] and profile["p_deficit"] > 0
    assert f"{year} (current)" in CliRunner().invoke(pulse990, ["score", str(path)]).output
    output = CliRunner().invoke(pulse990, ["lookup", "009999999"]).output
    assert f"does not reach the current fiscal year, {year}" in output


def test_html_is_one_printed_page_without_requests_or_markup_from_names(
    published, browser, tmp_path
):
    rows = [
        f"009999999,{year},{revenue},90000,3000,2900,{revenue},1,{HOSTILE_NAME}"
        for year, revenue in zip(
            range(2005, 2021), [900_000, 50_000, 40_000, 30_000] * 4, strict=True
        )
    ]
    path = write_file(
        tmp_path / "t.csv", "\n".join([f"{HEADER},contributions,net_assets,name", *rows])
    )
    (profile,) = Workspace().profile_filings(path, html_path=(html := tmp_path / "p.html"))
    page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(html.as_uri())
    assert page.inner_text("h1").startswith(HOSTILE_NAME) and not page.locator("script").count()
    assert page.locator("svg polygon").count() == 2 and requests == [html.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(profile.notes) >= 3 and len(profile.reasons) == 3
    for paper in ("Letter", "A4"):
        assert re.search(rb"/Count (\d+)", page.pdf(format=paper))[1] == b"1"


def test_quality_notes_without_a_published_model(workspace, tmp_path):
    returns = [
        build_return_xml(year=2016, contributions=100),
        build_return_xml(year=2018, contributions=900, net_assets=7),
        build_return_xml(year=2019, contributions=100),
        build_return_xml(year=2020, contributions=100, period_begin=date(2020, 7, 1), assets=900),
    ]
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns))
    profile = Workspace().get_profile("001234567", html_path=tmp_path / "p.html")
    expected = ["2020 is a short year of 184 days", "do not reconcile in 2018", "ended $300 higher"]
    expected += ["2018 may include a one-off gift", "No filing is on record for 2017"]
    assert all(text in note for text, note in zip(expected, profile.notes, strict=True))
    assert profile.forecasts == [] and "No published forecast" in (tmp_path / "p.html").read_text()


def test_forgotten_organizations_are_not_named_as_peers(published, tmp_path):
    shutil.copytree(published.root, tmp_path / "copy")
    workspace = Workspace(tmp_path / "copy")
    workspace.forget_source(published.root.parent / "filings")
    applicant = pd.DataFrame([["123456789", 2020, 9, 8, 4, 1]], columns=HEADER.split(","))
    (profile,) = workspace.profile_filings(applicant)
    assert profile.peers.count >= 20 and profile.peers.nearest == []


@pytest.mark.parametrize(
    ("period_end", "today", "expected"),
    [
        (date(2025, 6, 30), date(2027, 6, 30), (24, 2027)),
        (date(2025, 6, 30), date(2027, 7, 1), (24, 2028)),
        (None, date(2027, 1, 7), (12, 2027)),
    ],
)
def test_filing_age_and_current_fiscal_year(period_end, today, expected):
    row = pd.DataFrame({"year": [2025], "period_end": [period_end]})
    actual = compute_filing_age_months(row, today), get_current_fiscal_years(row, today)
    assert tuple(series.item() for series in actual) == expected


def test_result_tables_by_horizon(published):
    workspace = Workspace()
    backtests = [workspace.read_table("backtest", horizon=horizon) for horizon in (None, 1, 2)]
    assert backtests[0].equals(backtests[1]) and backtests[2].year.max() == 2017
    for table in ("forecasts", "range_backtest", "track_record"):
        assert set(workspace.read_table(table, horizon=2).horizon) == {2}
    assert set(workspace.read_table("track_record", "one").ein) == {"009999999"}
    for table, message in {"backtest": "no horizon 9", "scores": "only", "panel": "apply"}.items():
        with pytest.raises(InputError, match=message):
            workspace.read_table(table, horizon=9)


def test_default_region_is_the_only_published_one(published, tmp_path):
    shutil.copytree(published.root, home := tmp_path / "copy")
    run_id = Workspace().get_run().id
    write_file(home / "results/published.json", json.dumps({"one": run_id}))
    assert len(Workspace(home).read_table("scores")) == 1
    write_file(home / "results/published.json", json.dumps({"one": run_id, "ny": run_id}))
    with pytest.raises(InputError, match="Several regions have results: one, ny"):
        Workspace(home).read_table("scores")


def test_format_1_home_supports_every_reading_method(format_1, tmp_path):
    expected = format_1.read_table("scores").query("status == 'active'")
    portfolio = format_1.review_portfolio(expected[["ein"]], output_path=tmp_path / "out.xlsx")
    assert portfolio.review.p_distressed.tolist() == expected.p_distressed.tolist()
    assert not portfolio.review.reasons.str.contains("similar").any()
    profile = format_1.get_profile("000000007", html_path=tmp_path / "p.html")
    assert [row["horizon"] for row in profile.forecasts] == [1] and profile.peers.count >= 20
    assert len(format_1.run_scenario(cuts={"revenue": 10}).table) == len(expected)
    assert format_1.track_forecasts().forecast_count == len(format_1.read_table("scores"))
    for table in ("forecasts", "range_backtest"):
        with pytest.raises(InputError, match=r"earlier version.*`pulse990 run us` makes one"):
            format_1.read_table(table)
