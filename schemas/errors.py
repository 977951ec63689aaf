"""Errors in the user's input, which the command line shows without a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The message names the invalid parameter, its value and the remedy."""


class SourceUnavailableError(InputError):
    """A remote source is down. Scheduled runs log a warning and continue; manual runs raise."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def suggest_closest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean X?" for the closest choice, or "" if none is close."""
    choices_by_key = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), choices_by_key, n=1)
    return f" Did you mean {choices_by_key[matches[0]]}?" if matches else ""
