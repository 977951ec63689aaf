"""`stopped_filing` on simulated lakes whose exits and filing delays are known."""

from datetime import date

import numpy as np
import pytest

from pulse990.tasks.rebalance.folds import apply_labels, choose_folds
from pulse990.tasks.simulate.organizations import simulate_filings
from tests.support import derive_all_features, ingest_paths, write_file

YEARS = range(2010, 2021)
COLUMNS = ["ein", "year", "form", "period_end", "revenue", "expenses", "assets", "liabilities"]


def simulate(**options):
    filings = simulate_filings(700, YEARS, 0, skip_rate=0, **options)
    return filings.drop_duplicates(["ein", "year"], keep="last")


def derive_labels(workspace, filings, horizon=1):
    ingest_paths(
        workspace, write_file(workspace.root / "t.csv", filings[COLUMNS].to_csv(index=False))
    )
    features = derive_all_features(workspace, horizon)
    plan = choose_folds(features, horizon, has_every_head=True)
    return apply_labels(features, plan), plan


def test_exits_are_cases_and_late_filers_are_not(workspace):
    filings = simulate()
    last_years = filings.groupby("ein").year.max()
    # These file nothing for two years, and then resume.
    late_eins = last_years.index[last_years == YEARS[-1]][:15]
    rows, plan = derive_labels(
        workspace, filings[~(filings.ein.isin(late_eins) & filings.year.isin([2013, 2014]))]
    )
    observed = rows[rows.stopped_filing.notna()]
    assert (observed.stopped_filing == (observed.year == observed.ein.map(last_years))).all()
    assert observed.stopped_filing.sum() > 30
    assert observed.query("ein in @late_eins and year == 2012").stopped_filing.tolist() == [0] * 15
    assert observed.year.max() == YEARS[-1] - 3
    fold = plan.stopped_filing_folds[1][-1]
    training = apply_labels(derive_all_features(workspace), plan, fold)
    assert training.year[training.stopped_filing.notna()].max() == fold - 3


def test_an_incomplete_year_teaches_nothing(workspace):
    """By mid-2021, most returns for periods that ended in December 2020 have not arrived."""
    rows, _ = derive_labels(workspace, simulate(as_of=date(2021, 5, 20)))
    observed_share = (
        rows[rows.year == 2017].stopped_filing.notna().groupby(rows.filing_cohort % 100).mean()
    )
    assert observed_share[12] == 0 and observed_share[6] > 0.9
    assert rows[rows.year == 2016].stopped_filing.notna().all()


def test_a_year_missing_a_fifth_of_its_filings_is_censored(workspace):
    filings = simulate()
    is_lost = (filings.year == 2019) & (np.random.default_rng(0).random(len(filings)) < 0.2)
    rows, _ = derive_labels(workspace, filings[~is_lost])
    observed_share = rows.stopped_filing.notna().groupby(rows.year).mean()
    assert observed_share[[2016, 2017]].max() < 0.05 and observed_share[2015] > 0.9


def test_a_lake_that_skips_years_is_judged_on_those_it_has(workspace):
    filings = simulate()
    rows, plan = derive_labels(workspace, filings[filings.year % 3 == 0], horizon=3)
    assert plan.coverage[1].window == [3]
    observed = rows[rows.year == 2016]
    assert (observed.stopped_filing == observed.deficit.isna()).all()


@pytest.mark.parametrize(
    ("options", "years", "reason"),
    [({"exit_rate": 1e-9}, YEARS, "survivors"), ({}, [2019, 2020], "do not completely cover")],
)
def test_a_lake_that_cannot_teach_it_says_why(workspace, options, years, reason):
    filings = simulate(**options)
    rows, plan = derive_labels(workspace, filings[filings.year.isin(years)])
    assert "stopped_filing" not in rows and reason in plan.stopped_filing_unavailable
