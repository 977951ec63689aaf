"""The report and the brief in a browser, after a second run with one more year of filings."""

import csv
import re
import subprocess
from datetime import date

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from prefect.client.orchestration import get_client

from pulse990.flows.forecast import experiment, forecast
from pulse990.schemas.columns import DISPLAYED_RATIOS
from pulse990.tasks.model.peers import PeerGroups, read_peer_columns
from pulse990.tasks.regions.registry import load_region
from pulse990.tasks.report import build, formats, table_rows
from pulse990.tasks.report.data import load_report_data
from pulse990.tasks.report.history import load_changes
from pulse990.tasks.report.summary import TrainingOutputs
from pulse990.tasks.runs.record import get_published_directory
from pulse990.tasks.runs.track_record import summarize_track_record
from pulse990.tasks.score.scenario_summary import run_scenario
from pulse990.tasks.simulate.formats import write_filings
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.storage.stages import OutputRef
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    build_return_xml,
    read_export,
    require_executable,
    write_archive,
    write_file,
)
from tests.tasks.report.national_data import enlarge_report_data

pytestmark = pytest.mark.slow

HOSTILE_NAME = '=HYPERLINK(1) </script><script>alert(1)</script> "[x](//a.invalid)"'
FAILING = {"revenue": 49_990, "expenses": 90_000, "assets": 3000, "liabilities": 2900}
ZIPS = ["13501", "13440", "13350", "13357"]
PHONE = {"viewport": {"width": 390, "height": 844}}
HOSTILE_EIN, SHORT_YEAR_EIN, MISMATCH_EIN, HEALTHY_EIN = (f"00999999{n}" for n in range(4))


@pytest.fixture(scope="module")
def published(tmp_path_factory, prefect_server):
    directory = tmp_path_factory.mktemp("report")
    inbox, filings = directory / "filings", simulate_filings(500, range(2017, 2021), 1, ZIPS)
    healthy = {"revenue": 900_000, "expenses": 700_000, "assets": 5_000_000, "liabilities": 0}
    short_year = healthy | {"period_begin": date(2020, 7, 1)}
    special_returns = [
        build_return_xml(HOSTILE_EIN, name=f"{HOSTILE_NAME} ESC[2J$a$", **FAILING),
        build_return_xml(SHORT_YEAR_EIN, name="Half Year Trust", **short_year),
        build_return_xml(MISMATCH_EIN, name="Odd Books Trust", net_assets=7, **healthy),
        build_return_xml(HEALTHY_EIN, name="St. Anne's Boys & Girls Café", **healthy),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(directory / "home"))
        workspace = WorkspacePaths.locate()
        write_file(workspace.regions / "one.yaml", f"eins: ['{HOSTILE_EIN}']")
        write_file(workspace.regions / "calm.yaml", f"eins: ['{HEALTHY_EIN}']")
        write_filings(filings[filings.year < 2020], inbox, "xml")
        forecast(["us"], [str(inbox)])
        write_filings(filings[filings.year == 2020], inbox, "xml")
        write_archive(inbox / "more.zip", [xml.replace("ESC", "&#27;") for xml in special_returns])
        return workspace, forecast(["us", "one", "calm"], [str(inbox)])


@pytest.fixture
def workspace(published, monkeypatch):
    monkeypatch.setenv("PULSE990_HOME", str(published[0].root))
    return published[0]


@pytest.fixture
def outputs(published):
    workspace, run = published
    stages = ("panel", "folds", "models", "evaluations")
    return TrainingOutputs(
        run.training, *(OutputRef(workspace, stage, run.stages[stage][-1]) for stage in stages)
    )


@pytest.fixture
def scores(workspace):
    table = read_export(workspace, "scores", "us")
    return table.assign(is_charity=~table.kind.str.startswith("501"))


@pytest.fixture
def open_page(workspace, browser):
    """Fails the test on any network request, console message, error or dialog."""
    unexpected_events = []

    def record_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            unexpected_events.append(request.url)

    def open_file(directory, file_name="report.html", **options):
        if isinstance(directory, str):
            directory = get_published_directory(workspace, directory)
        page = browser.new_page(**options)
        page.on("request", record_request)
        for name in ("console", "pageerror", "dialog"):
            page.on(name, lambda event: unexpected_events.append(event))
        page.goto((directory / file_name).as_uri())
        if file_name == "report.html" and options.get("java_script_enabled", True):
            page.wait_for_selector("[data-ready]")
        return page

    yield open_file
    assert unexpected_events == []


@pytest.fixture
def page(open_page):
    return open_page("us")


def read_column(page, name):
    while page.is_visible("#more"):
        page.click("#more")
    cells = page.locator(f".organization [data-text={name}]").all_inner_texts()
    return [cell.replace("-", "") for cell in cells] if name == "ein" else cells


def select_options(page, **values):
    for name, value in values.items():
        page.select_option(f"[name={name}]", value)


def read_pdf_pages(page, **options):
    command = [require_executable("pdftotext"), "-layout", "-", "-"]
    text = subprocess.run(command, input=page.pdf(**options), capture_output=True).stdout
    return text.decode().split("\f")[:-1]


def open_everything(page):
    page.click(".organization button")
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def rebuild_report(workspace, outputs, output_directory):
    region = load_region(workspace, "us")
    build.build_report(workspace, outputs, "us", region, "", True, None, output_directory)


def test_headline_counts_charities_and_each_tile_opens_that_many(scores, page):
    charities = scores.query("status == 'active' and is_charity")
    assert page.inner_text("#deficit-count") == f"{charities.p_deficit.sum():.0f}"
    share = charities.expenses.nlargest(5).sum() / charities.expenses.sum()
    assert f"{share:.0%} of it in the five largest" in page.inner_text("#region")
    watchlist = charities[charities.on_watchlist]
    assert read_column(page, "ein") == watchlist.ein.tolist()
    assert read_column(page, "ranked") == [*watchlist.p_distressed.map(formats.format_probability)]
    for level, count in charities.risk_level.value_counts().items():
        assert page.inner_text(f"#{level}-count") == str(count)
        page.click(f"#{level}-count")
        assert re.search(rf"\b{count} charities", page.inner_text("#count"))
    select_options(page, list="watchlist", type="all")
    assert read_column(page, "ein") == scores.ein[scores.on_watchlist].tolist()
    assert scores.on_watchlist.sum() > len(watchlist)


def test_ranking_names_and_defines_its_outcome(scores, page):
    solvent = scores.query("status == 'active' and not already_insolvent")
    select_options(page, type="all", list="solvent", outcome="revenue_drop")
    expected = solvent.nlargest(5, "p_revenue_drop").p_revenue_drop.map(formats.format_probability)
    assert read_column(page, "ranked")[:5] == expected.tolist()
    assert "Ranked by the chance of revenue drop." in page.inner_text("#list-description")
    assert "distress" not in page.inner_text("#list-description, #watchlist").lower()
    select_options(page, outcome="drawdown")
    assert "Drawdown: losing over a quarter" in page.inner_text("#list-description")


def test_csv_has_every_matching_row_in_order_with_text_as_text(scores, page):
    select_options(page, type="all", list="all", county="Oneida County, NY")
    page.click("[data-sort=gap]")
    with page.expect_download() as download:
        page.click("#download")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = {row["ein"].replace("-", ""): row for row in csv.DictReader(file)}
    expected = scores[scores.county == "Oneida County"]
    expected = expected.sort_values("gap", ascending=False, kind="stable")
    assert list(rows) == expected.ein.tolist()
    assert [int(row["gap"]) for row in rows.values()] == expected.gap.tolist()
    assert rows[HOSTILE_EIN]["name"].startswith(f"'{HOSTILE_NAME}")
    assert rows[HOSTILE_EIN]["ein"] == "00-9999990"
    assert rows[HEALTHY_EIN]["name"].endswith("Café")


def test_print_has_every_row_with_headings_and_filters_and_keeps_profiles_whole(scores, page):
    select_options(page, type="all", list="low", county="Oneida County, NY")
    expected = scores.query(
        "status == 'active' and risk_level == 'low' and county == 'Oneida County'"
    )
    for index in range(3):
        page.locator(".organization button").nth(index).click()
    pages = read_pdf_pages(page)
    text = "\n".join(pages)
    assert "The watchlist" not in text and "county: Oneida County, NY" in text
    list_pages = [sheet for sheet in pages if re.search(r"NY · EIN", sheet)]
    assert len(list_pages) > 2 and all("Runway" in sheet for sheet in list_pages)
    assert re.findall(r"· EIN (\S+)", text) == expected.ein.map(formats.format_ein).tolist()
    for ein in expected.ein[:3]:
        assert any(f"lookup {ein}" in sheet and formats.format_ein(ein) in sheet for sheet in pages)
    assert "Coverage by year" in text and not page.is_visible("#sources")
    assert page.locator(".organization").count() == 10


def test_view_survives_back_reload_and_section_links(page):
    select_options(page, list="solvent", county="Herkimer County, NY")
    page.click("[data-sort=annual_revenue]")
    page.click("nav a[href='#trust']")
    expected = read_column(page, "ein")
    page.click("nav .button")
    for navigate in (page.go_back, page.reload):
        navigate()
        page.wait_for_selector("[data-ready]")
        assert page.input_value("[name=county]") == "Herkimer County, NY"
        assert read_column(page, "ein") == expected
    page.goto(page.url.partition("#")[0] + "#list=insolvent&county=Nowhere&constructor=1")
    page.wait_for_selector("#list-title:text('Already insolvent')")
    assert page.input_value("[name=county]") == ""


def test_search_finds_hidden_organizations_and_states_watchlist_membership(page):
    select_options(page, county="Herkimer County, NY")
    for query in ("EIN 00-9999993", "St Annes Boys and Girls Cafe, Inc.", "anne’s café"):
        page.fill("[name=search]", query)
        assert read_column(page, "ein") == [HEALTHY_EIN]
        assert "Not on the watchlist" in page.inner_text(".tags")
        assert "not applied" in page.inner_text("#count")
    page.fill("[name=search]", "hyperlink")
    assert "On the watchlist" in page.inner_text(".tags")
    page.fill("[name=search]", "simulated")
    assert "more outside your filters" in page.inner_text("#count")
    page.fill("[name=search]", "zzzz")
    assert "pulse990 lookup" in page.inner_text("#count")


def test_shown_revenue_is_in_its_band_and_doubtful_figures_are_marked(page):
    for ein, size, column, expected in [
        (SHORT_YEAR_EIN, "$1M–$10M", "revenue", "$1.79M‡"),
        (HOSTILE_EIN, "Under $50,000", "revenue", "$49.9K"),
        (MISMATCH_EIN, "$200,000–$1M", "gap", "$5M†"),
    ]:
        select_options(page, size=size)
        page.fill("[name=search]", ein)
        assert read_column(page, column) == [expected]
        assert "not applied" not in page.inner_text("#count")
    page.click(".organization button")
    assert "$5M†" in page.inner_text(".history")


def test_profile_shows_the_exported_forecasts_and_the_filing_age(workspace, scores, page):
    page.fill("[name=search]", HOSTILE_EIN)
    assert read_column(page, "name")[0].startswith(HOSTILE_NAME)
    page.click(".organization button")
    text = page.inner_text(".profile").replace("\u2060", "")
    reason = scores.set_index("ein").reasons[HOSTILE_EIN].split("; ")[0]
    assert reason and reason[1:] in text
    assert "does not reach the current fiscal year" in text
    assert "not yet public" not in page.inner_text("body")
    forecasts = read_export(workspace, "forecasts", "one")
    rows = page.locator(".profile .forecast tbody tr").all_inner_texts()
    for row, expected in zip(rows, forecasts.itertuples(), strict=True):
        assert row.split()[:2] == [
            str(expected.forecast_year),
            formats.format_probability(expected.p_distressed),
        ]
        assert f"({formats.format_dollars(expected.revenue_p10)} to" in row.replace("\u2060", "")
    assert page.locator(".profile polygon.range").count() == 2
    assert page.is_visible("[data-sort=p_stopped_filing]") != page.is_visible(
        "#stopped-unavailable"
    )


def test_percentiles_equal_those_of_lookup(outputs):
    scores = load_report_data(outputs, date.today()).scores.query("is_active")[::20]
    organizations = read_peer_columns(outputs.panel.directory)
    organizations = organizations[organizations.ein.isin(scores.ein)]
    comparisons = dict(PeerGroups.load(outputs.model.directory).compare(organizations))
    for name in DISPLAYED_RATIOS:
        expected = [comparisons[ein].percentiles[name] for ein in scores.ein]
        np.testing.assert_allclose(scores[f"percentile_{name}"], expected, rtol=1e-5)


def test_show_more_keeps_open_rows_and_moves_focus_to_the_first_new_row(page):
    select_options(page, list="all")
    page.click(".organization button")
    page.press("#more", "Enter")
    assert page.locator(".profile").count() == 1
    assert page.locator(".organization button").nth(10).evaluate("e => e.matches(':focus')")


def test_changes_track_record_and_cuts_equal_the_commands(workspace, page):
    (change,) = load_changes(get_published_directory(workspace, "us"))
    assert change.own_filing[0].name in page.inner_text("#changes")
    scores = read_export(workspace, "scores", "us").set_index("ein")
    descriptions = {e.what for e in change.own_filing if scores.already_insolvent[e.ein]}
    assert "became insolvent" in descriptions and "left the watchlist" not in descriptions
    track = summarize_track_record(workspace, "us")
    assert track.watchlist_count and track.describe_watchlist() in page.inner_text("#track-record")
    totals = run_scenario(workspace, "us", {"contributions": 50}).charity_totals
    cells = page.locator("#cut-contributions tbody tr").nth(2).inner_text().split()
    assert cells[:2] == ["50%", formats.format_percent(totals["exposed_deficit_after_share"])]
    assert cells[-1] == formats.format_dollars(totals["revenue_lost"])


def test_map_has_an_even_scale_and_credits_geonames(page):
    labels = page.locator(".map .legend li").all_inner_texts()
    assert labels == ["0–5%", "5–10%", "10–15%", "15–20%", "20%+"]
    assert "GeoNames, CC BY 4.0" in page.inner_text(".map")


def test_appendix_starts_closed_and_calculates_the_benefit(page):
    assert not page.is_visible("#metrics") and not page.is_visible("#sources")
    page.click("#backtest summary")
    page.fill("[name=cost]", "500")
    assert "a chance of 10% or more" in page.inner_text("#benefit-result")


def test_phone_shows_the_overview_first_and_cuts_nothing_off(open_page):
    page = open_page("us", **PHONE)
    for selector in ("h1", ".tiles", "#trend", "#record"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= PHONE["viewport"]["height"]
    open_everything(page)
    overflowing = page.evaluate(
        """[...document.querySelectorAll("table, td, svg")]
        .filter(e => e.getBoundingClientRect().right > 390 || e.scrollWidth > e.clientWidth + 1)
        .map(e => e.outerHTML.slice(0, 80))"""
    )
    assert overflowing == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_axe_finds_no_violation(workspace, open_page, color_scheme):
    options = {"color_scheme": color_scheme} | (PHONE if color_scheme == "dark" else {})
    report = open_page("us", **options)
    open_everything(report)
    red = int(re.search(r"\d+", report.evaluate("getComputedStyle(document.body).background"))[0])
    assert (red < 128) == (color_scheme == "dark")
    brief = open_page("us", "brief.html", **options)
    for page in (report, brief, open_page(workspace.results, "index.html", **options)):
        results = Axe().run(page)
        assert not results.violations_count, results.generate_report()


@pytest.mark.parametrize("paper", ["Letter", "A4"])
def test_brief_prints_on_two_pages(open_page, paper):
    for region in ("us", "calm"):
        assert len(read_pdf_pages(open_page(region, "brief.html"), format=paper)) == 2


def test_index_links_a_region_with_an_empty_watchlist_and_its_brief(workspace, open_page):
    page = open_page(workspace.results, "index.html", **PHONE)
    page.click("a[href^='regions/calm/'][href$='brief.html']")
    assert "No organization is on the watchlist" in page.inner_text("#organizations")
    page.click("text=The full report")
    page.wait_for_selector("#count:text('No organization is on this list')")
    assert "too few" in page.inner_text("#record")


def test_top_of_the_list_is_readable_without_script(scores, open_page):
    page = open_page("us", java_script_enabled=False)
    names = page.locator(".top-rows tbody th b").all_inner_texts()
    expected = scores.query("on_watchlist and is_charity")["name"].head(25)
    assert names == expected.map(formats.format_name).tolist()


def test_page_over_the_size_limit_keeps_the_riskiest_and_says_so(
    workspace, outputs, scores, open_page, monkeypatch, tmp_path
):
    monkeypatch.setattr(table_rows, "MAX_PROFILE_COUNT", 20)
    monkeypatch.setattr(table_rows, "MAX_PACKED_BYTES", 20_000)
    rebuild_report(workspace, outputs, tmp_path)
    page = open_page(tmp_path)
    assert len(page.text_content("#packed-rows")) <= 20_000
    assert "pulse990 lookup" in page.inner_text("#partial")
    select_options(page, type="all")
    assert read_column(page, "ein") == scores.ein[scores.on_watchlist].tolist()
    page.locator(".organization button").last.click()
    assert "no room" in page.inner_text(".profile")


def test_national_page_is_under_10_mb(workspace, outputs, open_page, monkeypatch, tmp_path):
    data = enlarge_report_data(load_report_data(outputs, date.today()), 333_000)
    monkeypatch.setattr(build, "load_report_data", lambda *_: data)
    rebuild_report(workspace, outputs, tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    page = open_page(tmp_path)
    page.fill("[name=search]", data.scores.ein[data.scores.on_watchlist].iloc[-1])
    assert "On the watchlist" in page.inner_text(".tags")


def test_hostile_name_stays_text_in_the_artifact_which_links_the_brief(workspace):
    with get_client(sync_client=True) as client:
        markdown = client.request(
            "GET", "/artifacts/{key}/latest", path_params={"key": "watchlist-one"}
        ).json()["data"]
    assert r"\<script\>" in markdown and r"\[x\]\(" in markdown and "/brief.html)" in markdown


@pytest.fixture(scope="module")
def deficit_only_run(published):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(published[0].root))
        return experiment(["us"], model="tanh", rebalance="both")


def test_deficit_only_recipe_has_no_watchlist(workspace, deficit_only_run, open_page):
    scores = read_export(workspace, "scores", "us", deficit_only_run.id)
    assert scores.p_deficit.notna().all()
    assert scores[["p_distressed", "p_drawdown", "outlook", "on_watchlist"]].isna().all(axis=None)
    page = open_page(deficit_only_run.get_region_directory(workspace, "us"))
    open_everything(page)
    assert page.inner_text("#list-title") == "Active and solvent"
    assert "Variance before" in page.inner_text("#effects")
    assert not re.search(r"\b(nan|null|undefined)\b", page.inner_text("body"), re.IGNORECASE)
