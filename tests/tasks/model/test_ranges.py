import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulse990.schemas.quantities import QUANTITIES
from pulse990.tasks.model.ranges import RangeCalibration, reconcile_quantiles

AMOUNTS = st.integers(-(10**9), 10**9)
PROBABILITIES = st.floats(0, 1)


@given(
    st.lists(AMOUNTS, min_size=3, max_size=3), st.integers(1, 10**9), PROBABILITIES, PROBABILITIES
)
def test_reconciled_quantiles_agree_with_probabilities_and_do_not_cross(
    dollars, gap, first, second
):
    rows = pd.DataFrame({"year": [2020], "annual_revenue": [1], "closing_net_assets": [gap]})
    p_insolvent, p_drawdown = sorted([first, second])
    probabilities = pd.DataFrame({"p_insolvent": [p_insolvent], "p_drawdown": [p_drawdown]})
    (quantiles,) = reconcile_quantiles(
        "gap", np.array([sorted(dollars)], float), rows, probabilities
    )
    assert (np.diff(quantiles) >= 0).all()
    for level, amount in zip([0.1, 0.5, 0.9], quantiles, strict=True):
        assert (amount < 0) == (p_insolvent > level)
        assert (amount < 0.75 * gap) == (p_drawdown > level)


@pytest.mark.parametrize("name", QUANTITIES)
def test_change_converts_back_to_dollars(name):
    rows = pd.DataFrame(
        {
            "annual_revenue": [1e6, 0, -5e3],
            "annual_expenses": [9e5, 4e4, 1e5],
            "closing_net_assets": [0, -1e4, 1e7],
        }
    )
    dollars, quantity = np.array([3e5, 2e4, 9e4]), QUANTITIES[name]
    assert quantity.to_dollars(rows, quantity.to_change(rows, dollars)) == pytest.approx(dollars)


@pytest.mark.parametrize(("revenue", "gap"), [(-250_000, 0), (0, 3e6), (0, 0)])
def test_revenue_range_without_expenses_can_reach_a_usual_revenue(revenue, gap):
    rows = pd.DataFrame({"annual_revenue": [revenue], "closing_net_assets": gap})
    (dollars,) = QUANTITIES["revenue"].to_dollars(rows.assign(annual_expenses=0), np.array([4.0]))
    assert dollars > 200_000


def test_calibration_gives_each_size_band_its_coverage():
    size_bands = np.repeat([0, 3], 20_000)
    y_true = np.random.default_rng(0).normal(size=40_000) * np.where(size_bands, 0.3, 3)
    quantiles = np.tile([-1.0, 0, 1], (40_000, 1))
    calibration = RangeCalibration.fit(quantiles, y_true, size_bands, np.zeros(40_000))
    low, _, high = calibration.transform(quantiles, size_bands).T
    coverage = pd.Series((low <= y_true) & (y_true <= high)).groupby(size_bands).mean()
    assert coverage.tolist() == pytest.approx([0.8, 0.8], abs=0.015)
