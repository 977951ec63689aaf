"""What the command line prints: progress on standard error, results on standard output."""

import logging
import re
import sys
from collections.abc import Sequence

import click

from pulse990.tasks.execution.progress import log


def escape_control_characters(text: str) -> str:
    """Return the text without control characters, which a filer's name could hold."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def print_line(text: str = "") -> None:
    click.echo(escape_control_characters(text))


def print_table(rows: Sequence[Sequence[str]], left_column_count: int = 1) -> None:
    """Print the first `left_column_count` columns left-aligned, and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < left_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print_line("  ".join(cells).rstrip())


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        return escape_control_characters(prefix + record.getMessage())


def configure_progress_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
