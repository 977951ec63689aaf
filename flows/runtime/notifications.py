"""Sends failures and changes through the Prefect notification block that the settings name."""

import re
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block

from pulse990.tasks.execution.progress import format_count, log
from pulse990.tasks.report.history import ScoreChange, load_changes
from pulse990.tasks.report.summary import Summary
from pulse990.tasks.storage.settings import get_notification_block
from pulse990.tasks.storage.workspace import WorkspacePaths

_MAX_CHANGES_SHOWN = 20


def notify(workspace: WorkspacePaths, subject: str, body: str) -> None:
    """Send a message. An error from the block is logged, and does not fail the run."""
    if not (block_name := get_notification_block(workspace)):
        return
    try:
        sender: Any = Block.load(block_name)
        sender.notify(body=body, subject=subject)
    except Exception as error:
        # Only the error's type, because its message can contain the block's secret URL.
        log.warning(
            "Could not notify through the block %s (%s). Check it on the Prefect UI's Blocks page.",
            block_name,
            type(error).__name__,
        )


def format_changes_message(report_directory: Path, link: str) -> tuple[str, str] | None:
    """Return a subject and body for the score changes caused by organizations' own filings."""
    summary = Summary.load(report_directory)
    if not summary.changed or not (change := load_changes(report_directory)[0]).own_filing:
        return None
    lines = [*map(_format_score_change, change.own_filing[:_MAX_CHANGES_SHOWN]), link]
    count_text = format_count(change.own_filing_count, "organization")
    subject = f"pulse990: {count_text} in {_strip_markup(summary.title)} moved on new filings"
    return subject, "\n".join(lines)


def _format_score_change(change: ScoreChange) -> str:
    suffix = "" if change.after is None else f", {change.after:.0%} chance of distress"
    name = _strip_markup(change.name or "Name unknown")
    return f"{name} (EIN {change.ein}): {change.what}{suffix}"


def _strip_markup(name: str) -> str:
    """Remove the characters that chat and mail services parse as markup, mentions or templates."""
    return " ".join(re.sub(r"[^\w&'.,-]|_", " ", name).split())
