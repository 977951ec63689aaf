"""Enlarges a small lake's report data to national size, with values that do not repeat."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pulse990.schemas.quantities import RANGE_COLUMNS

_AMOUNTS = ["annual_revenue", "annual_expenses", "gap", *RANGE_COLUMNS]


def enlarge_report_data(data, organization_count):
    rng, source_count = np.random.default_rng(0), len(data.scores)
    copy_count = -(-organization_count // source_count)

    def perturb(table):
        for name in table.columns.intersection(_AMOUNTS):
            factors = rng.uniform(0.7, 1.4, len(table))
            table[name] = (table[name].astype(float) * factors).round().astype("Int64")
        for name in table.filter(regex="^(p_|months_of|percentile_)"):
            table[name] *= rng.uniform(0.9, 1, len(table))
        return table

    def repeat_rows(table):
        table = table.drop(columns="ein", errors="ignore")
        copies = table.iloc[np.repeat(np.arange(len(table)), copy_count)].reset_index(drop=True)
        copies["organization"] *= copy_count
        copies["organization"] += np.tile(np.arange(copy_count), len(table))
        return perturb(copies[copies.organization < organization_count].copy())

    def sample_words(vocabulary_size):
        letters = rng.integers(65, 91, (vocabulary_size, 7), np.uint8).view("S7").ravel()
        return pd.Series(rng.choice(letters.astype(str), organization_count), dtype="str")

    source_rows = np.arange(organization_count) // copy_count
    scores = perturb(data.scores.iloc[source_rows].reset_index(drop=True))
    scores["ein"] = [f"{ein:09}" for ein in rng.choice(10**9, organization_count, replace=False)]
    scores["name"] = sample_words(50_000) + " " + sample_words(5000) + " " + sample_words(200)
    scores["city"], scores["county_label"] = sample_words(15_000), sample_words(3000)
    digits = iter(rng.integers(100, 1000, 10 * organization_count).astype(str))
    scores["reasons"] = [re.sub(r",\d{3}", lambda _: f",{next(digits)}", r) for r in scores.reasons]
    return replace(
        data,
        scores=scores,
        history=repeat_rows(data.history),
        forecasts=repeat_rows(data.forecasts),
        cut_measures={key: table.iloc[source_rows] for key, table in data.cut_measures.items()},
    )
