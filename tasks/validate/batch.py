"""Validates a staged batch: which rows are unusable, and whether the batch is rejected."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.fields import FIELDS
from pulse990.schemas.simulation import EIN_PREFIX, NAME_MARK
from pulse990.schemas.tables import REJECTED, ROW_KEY
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.catalog import Batch, CheckResult
from pulse990.tasks.storage.workspace import get_table_path
from pulse990.tasks.validate.checks import (
    COLUMNS,
    Check,
    CheckEvaluator,
    add_derived_columns,
    build_checks,
)
from pulse990.tasks.validate.conflicts import find_conflicting_rows, read_conflict_candidates

# Fewer rows than this are too few to reject the whole file.
MIN_ROWS_FOR_THRESHOLD = 20

_ROWS_PER_CHUNK = 400_000
_MAX_LOGGED_CONFLICTS = 3
_CONFLICT = "rows for one organization and year differ"
_UNREADABLE = "a cell or row cannot be read"


def validate_batch(
    directory: Path, is_table: bool, evaluator: CheckEvaluator | None = None
) -> Batch:
    """Add the rows that fail a check to `rejected` in `directory`, and return the counts.

    `evaluator` defaults to Great Expectations.
    """
    if not evaluator:
        from pulse990.tasks.validate.suite import run_suite

        evaluator = run_suite
    filings = get_table_path(directory, "filings")
    reader_rejections = pq.read_table(get_table_path(directory, "rejected")).to_pandas()
    counts = Counter({(_UNREADABLE, True): int(reader_rejections["source_row"].count())})
    rejections = [reader_rejections]
    with ThreadPoolExecutor(1) as pool:
        candidates = pool.submit(read_conflict_candidates, filings) if is_table else None
        for check, row_count, rejected_rows in _run_checks(filings, evaluator):
            counts[check.failure, check.rejects] += row_count
            if rejected_rows is not None:
                rejections.append(rejected_rows.assign(reason=check.failure))

    if candidates:
        conflicts = find_conflicting_rows(candidates.result(), pd.concat(rejections))
        counts[_CONFLICT, True] = len(conflicts)
        rejections.append(conflicts)
        for reason in conflicts.reason.unique()[:_MAX_LOGGED_CONFLICTS]:
            log.warning("Rejected: %s.", reason)

    rejected = pd.concat(rejections, ignore_index=True)
    is_row = rejected["source_row"].notna()
    # The first reason is the cause: an unreadable cell also counts as blank.
    rejected = rejected[~(is_row & rejected.duplicated(ROW_KEY))].astype({"source_row": "Int64"})
    if is_table:
        numbered = "row " + rejected["source_row"].astype(str) + ": " + rejected["reason"]
        rejected["reason"] = numbered.where(rejected["source_row"].notna(), rejected["reason"])
    table = pa.Table.from_pandas(rejected.sort_values(ROW_KEY), REJECTED, preserve_index=False)
    pq.write_table(table.replace_schema_metadata(), get_table_path(directory, "rejected"))
    check_results = [
        CheckResult(check=check, rejects=rejects, row_count=n)
        for (check, rejects), n in counts.items()
    ]
    return count_batch(directory, check_results)


def _run_checks(
    filings: Path, evaluator: CheckEvaluator
) -> Iterator[tuple[Check, int, pd.DataFrame | None]]:
    """Yield, for each chunk and check, the count of failed rows and any that are rejected."""
    checks, optional_fields = list(build_checks()), _find_optional_fields(filings)
    id_columns = [*ROW_KEY, "filing_id"]
    for part in pq.ParquetFile(filings).iter_batches(
        _ROWS_PER_CHUNK, columns=[*COLUMNS, *id_columns]
    ):
        chunk = part.to_pandas(date_as_object=False)
        failures = evaluator(checks, add_derived_columns(chunk[COLUMNS], optional_fields))
        for check, (row_count, indices) in zip(checks, failures, strict=True):
            yield check, row_count, chunk.loc[indices, id_columns] if indices else None


def count_batch(directory: Path, check_results: list[CheckResult]) -> Batch:
    rejected = pq.read_table(get_table_path(directory, "rejected"))
    # An entry with neither a row nor an id is a notice about the whole source.
    file_ids = rejected["filing_id"].filter(rejected["source_row"].is_null()).drop_null()
    batch = Batch(check_results=check_results, unreadable_file_count=len(file_ids))
    rejected = rejected.select(ROW_KEY).drop_null()
    batch.unusable_count = len(rejected)
    batch.directory_row_count = pq.read_metadata(get_table_path(directory, "directory")).num_rows
    batch.other_forms = _count_values(
        pq.read_table(get_table_path(directory, "skipped"), columns=["form"])["form"]
    )
    by_year, marked_count, prefixed_count = Counter[int](), 0, 0
    for part in pq.ParquetFile(get_table_path(directory, "filings")).iter_batches(
        columns=["ein", "name", "year", *ROW_KEY]
    ):
        usable = pa.table(part).join(rejected, ROW_KEY, join_type="left anti")
        by_year.update(_count_values(usable["year"]))
        usable = usable.filter(pc.starts_with(usable["ein"], EIN_PREFIX))
        prefixed_count += len(usable)
        marked_count += (
            pc.sum(pc.match_substring(usable["name"], NAME_MARK, ignore_case=True)).as_py() or 0
        )
    batch.filings_by_year = dict(sorted(by_year.items()))
    batch.filing_count = by_year.total() + batch.unusable_count
    # A few real EINs start with 00 too, so the prefix alone counts only for a majority of rows.
    batch.simulated_count = prefixed_count if 2 * prefixed_count > by_year.total() else marked_count
    return batch


def check_rejection_threshold(batch: Batch) -> str | None:
    if (
        batch.filing_count < MIN_ROWS_FOR_THRESHOLD
        or 2 * batch.unusable_count <= batch.filing_count
    ):
        return None
    worst = max(
        (result for result in batch.check_results if result.rejects),
        key=lambda result: result.row_count,
    )
    return (
        f"{batch.unusable_count:,} of its {batch.filing_count:,} rows are unusable "
        f"({worst.check} in {worst.row_count:,})"
    )


def _find_optional_fields(filings: Path) -> set[str]:
    """Return the totals that an EZ may omit. Revenue blank on every one is a missing column."""
    names = [name for name, field in FIELDS.items() if field.ez_may_omit]
    ez = pq.read_table(filings, columns=names, filters=[("form", "=", "990EZ")])
    if len(ez) < MIN_ROWS_FOR_THRESHOLD:
        return set(names)
    # Nearly half of real EZs have no liabilities, so a run of them can be genuine.
    return {name for name in names if name == "liabilities" or ez[name].null_count < len(ez)}


def _count_values(column: pa.ChunkedArray) -> dict:
    return {entry["values"]: entry["counts"] for entry in column.value_counts().to_pylist()}
