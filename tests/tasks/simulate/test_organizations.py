from datetime import date

from pulse990.tasks.simulate.organizations import simulate_filings

YEARS = range(2012, 2021)


def test_exits_are_likelier_for_small_and_insolvent_organizations():
    filings = simulate_filings(4000, YEARS, 1, skip_rate=0).query("not amended")
    is_exit = filings.year == filings.groupby("ein").year.transform("max")
    filings = filings.assign(is_exit=is_exit).query("year < 2020")
    for is_at_risk in (filings.expenses < 200_000, filings.net_assets < 0):
        assert filings.is_exit[is_at_risk].mean() > 2 * filings.is_exit[~is_at_risk].mean()
    assert 0.1 < filings.final_return[filings.is_exit].mean() < 0.4
    assert not filings.final_return[~filings.is_exit].any()


def test_known_exits_and_delays_determine_the_last_filed_year():
    filings = simulate_filings(
        3,
        YEARS,
        1,
        exit_rate=0,
        skip_rate=0,
        last_years={"000000001": 2014},
        delay_days={"000000002": 730},
        as_of=date(2021, 12, 31),
    )
    assert filings.groupby("ein").year.max().tolist() == [2014, 2018, 2020]
