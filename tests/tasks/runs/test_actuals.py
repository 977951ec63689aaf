import pandas as pd

from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.runs.actuals import load_actuals
from tests.support import HEADER, ingest_paths, write_file


def test_outcomes_are_null_until_the_lake_shows_them(workspace):
    last_years = dict.fromkeys(range(100, 200), 2023) | {1: 2019, 2: 2021}
    lines = [
        f"{ein:09},{year},10,{20 if year == 2020 else 5},50,5"
        for ein, last_year in last_years.items()
        for year in range(2018, last_year + 1)
    ]
    ingest_paths(workspace, write_file(workspace.root / "t.csv", "\n".join([HEADER, *lines])))
    # The EIN, the base year, and the expected `deficit` and `stopped_filing`.
    cases = [
        ("000000100", 2019, 1, 0),
        ("000000001", 2019, None, 1),
        # The three years that show an absence have not all passed.
        ("000000002", 2021, None, None),
        ("000000100", 2021, 0, None),
        ("000000100", 2023, None, None),
        # Not in the lake.
        ("000000003", 2019, None, None),
    ]
    expected = pd.DataFrame(cases, columns=["ein", "year", "deficit", "stopped_filing"])
    log = expected[["ein", "year"]].assign(
        horizon=1, p_stopped_filing=0.1, newest_year=expected.year
    )
    actual = load_actuals(get_current_panel(workspace)).attach(log)
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
