"""Finds organizations by EIN or name, and loads the profile of one."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import get_published_directory, load_published_run_ids
from pulse990.tasks.score.name_search import normalize_names
from pulse990.tasks.score.profile import Profile, build_profiles
from pulse990.tasks.score.published import PublishedResults, read_history
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

_MATCH_COLUMNS = ["ein", "name", "city", "state", "expenses"]


class AmbiguousQueryError(InputError):
    """Several organizations match a query that must select one."""

    def __init__(self, query: str, matches: pd.DataFrame) -> None:
        super().__init__(
            f"{len(matches):,} organizations match {query!r}. Name one by its EIN, such as "
            f"{matches.ein[0]} ({matches['name'][0]})."
        )
        self.matches = matches


def find_organizations(results: PublishedResults, query: str) -> tuple[pd.DataFrame, Path | None]:
    """Return the matches, the largest expenses first, and the panel directory that has them."""
    for directory in results.iterate_panels():
        if len(matches := _search_panel(directory, query)):
            return matches, directory
    return pd.DataFrame(columns=_MATCH_COLUMNS), None


def load_profile(workspace: WorkspacePaths, query: str) -> Profile:
    results = PublishedResults.load(workspace)
    matches, directory = find_organizations(results, query)
    if not directory:
        raise InputError(
            f"No Form 990 or 990-EZ in the lake matches {query!r}. That says nothing of its "
            "health: it may file a 990-N or 990-PF, or be in a source not yet read."
        )
    if len(matches) > 1:
        raise AmbiguousQueryError(query, matches)
    history = read_history(directory, [ein := matches.ein[0]])
    if not results.run or (scores := results.read_scores(directory, history)).empty:
        return build_profiles(results, history)[0]
    (profile,) = build_profiles(results, history, scores, results.read_forecasts(scores))
    if scores.on_watchlist[0]:
        profile.watchlists.extend(_list_published_regions(workspace, ein))
    return profile


def _search_panel(directory: Path, query: str) -> pd.DataFrame:
    path = get_table_path(directory, "organizations")
    digits = re.sub(r"(?i)^\W*ein|\.0+$|[\W_]", "", query.strip())
    if re.fullmatch(r"[0-9]{7,9}", digits):
        row_filter = pc.field("ein") == digits.zfill(9)
        return pq.read_table(path, columns=_MATCH_COLUMNS, filters=row_filter).to_pandas()
    organizations = pq.read_table(path, columns=_MATCH_COLUMNS)
    # A query without words matches nothing.
    words = normalize_names(pa.array([query]))[0].as_py().split() or ["\n"]
    names = normalize_names(organizations["name"])
    for word in words:
        is_match = pc.match_substring(names, word)
        organizations, names = organizations.filter(is_match), names.filter(is_match)
    exact_matches = organizations.filter(pc.equal(names, " ".join(words)))
    return (exact_matches or organizations).sort_by([("expenses", "descending")]).to_pandas()


def _list_published_regions(workspace: WorkspacePaths, ein: str) -> list[str]:
    row_filter = pc.field("ein") == ein
    return [
        region
        for region in load_published_run_ids(workspace)
        if (directory := get_published_directory(workspace, region))
        and pq.read_table(get_table_path(directory, "scores"), columns=["ein"], filters=row_filter)
    ]
