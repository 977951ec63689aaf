from datetime import date

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from pulse990.tasks.validate.checks import build_checks, evaluate_checks
from pulse990.tasks.validate.suite import run_suite

NUMBERS = [np.nan, -1e6, -1, 0, 1, 300, 365, 1979, 1980, date.today().year + 1, 3000]
TEXTS = [None, "123456789", "000000000", "12345678", "1234567890", "abcdefghi"]


@settings(max_examples=3)
@given(st.integers(0, 2**32 - 1))
def test_pandas_and_great_expectations_find_the_same_failures(seed):
    rng, checks = np.random.default_rng(seed), list(build_checks())
    filings = pd.DataFrame({check.column: rng.choice(NUMBERS, 200) for check in checks})
    filings["ein"] = pd.array(rng.choice(TEXTS, 200), "str")
    expected = run_suite(checks, filings)
    for check, (row_count, rejected_indices) in zip(checks, expected, strict=True):
        assert row_count > 0
        assert len(rejected_indices) == (row_count if check.rejects else 0)
    assert evaluate_checks(checks, filings) == expected
