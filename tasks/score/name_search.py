"""Suggests organizations whose names resemble a given one."""

from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.tasks.score.names import list_distinctive_words
from pulse990.tasks.storage.workspace import get_table_path

_MAX_SUGGESTIONS = 3
_MAX_CANDIDATES = 100
_MIN_SIMILARITY = 0.8
# Words are searched by their prefix, which allows for plurals and most abbreviations.
_PREFIX_LENGTH = 5


def normalize_names(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(names), r"['’.,]", "")


class NameIndex:
    """Reads the names of a panel's organizations on first use."""

    def __init__(self, panel_directory: Path | None) -> None:
        self._panel_directory = panel_directory

    @cached_property
    def _organizations(self) -> pa.Table:
        assert self._panel_directory
        path = get_table_path(self._panel_directory, "organizations")
        table = pq.read_table(path, columns=["ein", "name", "city", "state"])
        return table.append_column("key", normalize_names(table["name"].fill_null("")))

    def suggest(self, name: str) -> list[str]:
        """Return the best candidates, each as `EIN NAME (CITY, STATE)`."""
        if not (self._panel_directory and (words := list_distinctive_words(name))):
            return []
        keys, weights = self._organizations["key"], np.zeros(len(self._organizations))
        for word in words:
            is_match = pc.match_substring(keys, word[:_PREFIX_LENGTH]).to_numpy()
            # Inverse document frequency: a rare word says more than a common one.
            weights += is_match * np.log(1 + len(keys) / max(is_match.sum(), 1))
        indices = np.flatnonzero(weights)
        length_differences = np.abs(pc.utf8_length(keys.take(indices)).to_numpy() - len(name))
        indices = indices[np.lexsort([length_differences, -weights[indices]])[:_MAX_CANDIDATES]]
        candidates = self._organizations.take(indices).to_pylist()
        similarities = [_compute_similarity(name, row["name"]) for row in candidates]
        return [
            _format_candidate(candidates[index])
            for index in np.argsort(np.negative(similarities), kind="stable")[:_MAX_SUGGESTIONS]
            if similarities[index] >= _MIN_SIMILARITY
        ]


def _compute_similarity(query: str, name: str) -> float:
    query_words, words = map(list_distinctive_words, (query, name))
    similarity = max(
        SequenceMatcher(None, " ".join(query_words), " ".join(words)).ratio(),
        SequenceMatcher(None, query.casefold(), name.casefold()).ratio(),
    )
    # A short form has only some of the name's words.
    is_short_form = set(query_words) <= set(words)
    return max(similarity, _MIN_SIMILARITY + similarity / 10) if is_short_form else similarity


def _format_candidate(row: dict[str, str]) -> str:
    location = ", ".join(filter(None, [row["city"], row["state"]]))
    return f"{row['ein']} {row['name']}{f' ({location})' if location else ''}"
