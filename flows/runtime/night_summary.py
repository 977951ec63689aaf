"""Describes what a nightly run changed: the new filings, and who joined or left each watchlist."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath

from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.report.history import Change, ScoreChange, load_changes
from pulse990.tasks.report.summary import Summary
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import find_corrupt_file

_MAX_NAMES_SHOWN = 20
# Score changes that alter no watchlist. Only the report shows them.
_MINOR_CHANGE_KINDS = ("risk rose", "risk fell")


def describe_lake_changes(before: Catalog, after: Catalog) -> Iterator[str]:
    if before.batches.keys() == after.batches.keys():
        return
    checksums = {record.checksum for record in before.sources.values()}
    names = [
        PurePath(location).name
        for location, record in after.sources.items()
        if record.checksum not in checksums and not record.rejection_reason
    ]
    count_before, count_after = (
        total.filing_count - total.unusable_count for total in (before.total, after.total)
    )
    added_count = count_after - count_before
    count_text = (
        format_count(added_count, "new filing")
        if added_count >= 0
        else f"{format_count(-added_count, 'filing')} fewer"
    )
    yield f"Read {_join_names(names) or 'the known sources again'}: {count_text}."


def describe_region_changes(directory: Path, previous_directory: Path | None) -> Iterator[str]:
    """Describe the published report in `directory`, which replaced that in `previous_directory`."""
    if directory == previous_directory:
        return
    summary = Summary.load(directory)
    if not previous_directory or find_corrupt_file(previous_directory):
        yield f"{summary.title}: {summary.watchlist:,} on the watchlist, and no earlier report."
    elif summary.changed:
        for line in describe_change(load_changes(directory)[0]):
            yield f"{summary.title}: {line}"
    else:
        yield f"{summary.title}: the report was rebuilt. Nobody joined or left the watchlist."


def describe_change(change: Change) -> Iterator[str]:
    if change.new_filings:
        yield f"new or amended filings from {format_count(change.new_filings, 'organization')}."
    lines = [
        *_describe_score_changes(
            change.own_filing, change.own_filing_count, "on their own filings"
        ),
        *_describe_score_changes(
            change.retraining, change.retraining_count, "without a new filing"
        ),
    ]
    yield from lines or ["nobody joined or left the watchlist."]


def _describe_score_changes(
    score_changes: list[ScoreChange], total_count: int, cause: str
) -> Iterator[str]:
    names_by_kind = defaultdict(list)
    for score_change in score_changes:
        if score_change.what not in _MINOR_CHANGE_KINDS:
            names_by_kind[score_change.what].append(
                f"{score_change.name or 'Name unknown'} (EIN {score_change.ein})"
            )
    # A Change keeps only its first score changes, and the minor ones come last.
    is_truncated = total_count > len(score_changes) == sum(map(len, names_by_kind.values()))
    for kind, names in names_by_kind.items():
        count_text = f"{'at least ' if is_truncated else ''}{len(names):,}"
        yield f"{count_text} {kind} {cause}: {_join_names(names)}."


def _join_names(names: list[str]) -> str:
    hidden_count = len(names) - _MAX_NAMES_SHOWN
    suffix = f" and {hidden_count:,} more" if hidden_count > 0 else ""
    return "; ".join(names[:_MAX_NAMES_SHOWN]) + suffix
