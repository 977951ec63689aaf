"""Runs the declared checks as a Great Expectations suite."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.execution_engine import pandas_execution_engine

from pulse990.tasks.validate.checks import Check, Failures

# It would hash each batch twice, for a marker that nothing here reads.
pandas_execution_engine.HASH_THRESHOLD = 0

_COUNT_FORMAT = {"result_format": "BASIC", "partial_unexpected_count": 0}
_INDEX_FORMAT = _COUNT_FORMAT | {
    "result_format": "COMPLETE",
    "return_unexpected_index_query": False,
}


@cache
def _get_batch_definition() -> gx.core.batch_definition.BatchDefinition:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("staged").add_dataframe_asset("filings")
    return asset.add_batch_definition_whole_dataframe("batch")


def run_suite(checks: Sequence[Check], filings: pd.DataFrame) -> list[Failures]:
    """Listing the failed rows is slow, so a second pass does it where a check rejects any."""
    results = _validate(dict(enumerate(checks)), filings, _COUNT_FORMAT)
    counts = [results[index]["unexpected_count"] for index in range(len(checks))]
    failures = [Failures(count, []) for count in counts]
    if failed := {i: check for i, check in enumerate(checks) if check.rejects and counts[i]}:
        for index, result in _validate(failed, filings, _INDEX_FORMAT).items():
            row_indices = result.get("unexpected_index_list", [])
            if len(row_indices) != counts[index]:
                raise RuntimeError(f"Great Expectations did not list the rows of {checks[index]}.")
            failures[index] = Failures(counts[index], row_indices)
    return failures


def _validate(
    checks: Mapping[int, Check], filings: pd.DataFrame, result_format: dict[str, Any]
) -> dict[int, dict[str, Any]]:
    """Return the result of each check, under its key in `checks`."""
    expectations = [
        getattr(expect, f"ExpectColumnValuesTo{check.expectation}")(
            column=check.column, meta={"check": index}, **check.arguments
        )
        for index, check in checks.items()
    ]
    # Each expectation filters every column of the batch.
    columns = sorted({check.column for check in checks.values()})
    batch = _get_batch_definition().get_batch({"dataframe": filings[columns]})
    suite, results = gx.ExpectationSuite("filings", expectations), {}
    for result in batch.validate(suite, result_format=result_format).results:
        assert result.expectation_config
        if result.result.get("unexpected_count") is None:
            raise RuntimeError(f"Great Expectations could not run a check: {result}")
        results[result.expectation_config.meta["check"]] = result.result
    return results
