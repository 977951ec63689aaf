"""Compares the names of organizations."""

import re
from difflib import SequenceMatcher

# fmt: off
_GENERIC_WORDS = {
    "a", "and", "association", "center", "co", "community", "corp", "corporation", "for",
    "foundation", "fund", "in", "inc", "incorporated", "ltd", "of", "society", "the", "trust",
}
# fmt: on
_MIN_WORD_SIMILARITY = 0.8


def _split_words(name: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"['’.]", "", name.casefold()))


def list_distinctive_words(name: str) -> list[str]:
    """Return the words of `name` that are not generic, or all of them if none is left."""
    words = _split_words(name)
    return [word for word in words if word not in _GENERIC_WORDS] or words


def are_similar_names(first: str, second: str) -> bool:
    """True for an acronym, or if half of the shorter name's distinctive words are in the other."""
    shorter, longer = sorted(map(list_distinctive_words, (first, second)), key=len)
    for acronym, name in ((first, second), (second, first)):
        initials = "".join(word[0] for word in _split_words(name))
        if any(
            len(word) > 2 and re.match(".?".join(word), initials.removeprefix("t"))
            for word in _split_words(acronym)
        ):
            return True
    match_count = sum(
        any(SequenceMatcher(None, word, other).ratio() >= _MIN_WORD_SIMILARITY for other in longer)
        for word in shorter
    )
    return 2 * match_count >= len(shorter) or "".join(shorter) == "".join(longer)
