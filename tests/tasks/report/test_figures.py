"""The report's comparisons with the rest of the lake, and the encoding of its rows."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulse990.schemas.field import MAX_AMOUNT
from pulse990.schemas.groups import SIZES
from pulse990.tasks.report import data, table_rows
from pulse990.tasks.report.regional_trends import compute_breakdowns


@pytest.mark.parametrize("is_charities_only", [True, False])
def test_breakdowns_compare_a_region_with_the_lakes_other_organizations(is_charities_only):
    random, row_count = np.random.default_rng(0), 400
    scores = pd.DataFrame(
        {
            "sector": random.choice(["Arts", "Health"], row_count),
            "size": random.choice(list(SIZES.values()), row_count),
            "county_label": random.choice(["Oneida, NY", "Fulton, NY"], row_count),
            "risk_level": "low",
            "p_deficit": random.random(row_count),
            "is_active": random.random(row_count) < 0.8,
            "is_charity": random.random(row_count) < 0.7,
        }
    )
    scores.loc[:20, "sector"] = "Only here"
    population = scores[scores.is_active & (scores.is_charity | (not is_charities_only))]
    active, others = population.loc[:100], population.loc[101:]
    lake = SimpleNamespace(deficit_totals=data._sum_deficit_forecasts(scores))
    tables, empty_tables = (
        compute_breakdowns(lake, SimpleNamespace(active=rows, is_charities_only=is_charities_only))
        for rows in (active, active[:0])
    )
    assert all(table.empty for table in empty_tables.values())
    for name in ("sector", "size"):
        expected = others.groupby(name).p_deficit.mean().reindex(tables[name].index)
        np.testing.assert_allclose(tables[name].other_p_deficit, expected)
    assert np.isnan(tables["sector"].other_p_deficit["Only here"])
    np.testing.assert_allclose(tables["county"].other_p_deficit, others.p_deficit.mean())


@given(st.lists(st.none() | st.integers(-MAX_AMOUNT, MAX_AMOUNT), max_size=5))
def test_packed_amounts_are_exact_or_have_three_significant_digits(amounts):
    column = pd.Series(amounts, dtype="Int64", name="gap")
    assert json.loads(table_rows._encode_column(column, is_rounded_amount=False)) == amounts
    rounded = json.loads(table_rows._encode_column(column, is_rounded_amount=True))
    assert rounded == [n and round(n, 3 - len(str(abs(n)))) for n in amounts]
