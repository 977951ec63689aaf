"""Finds the IRS's files, which are linked only in part and follow several patterns of names."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cached_property
from itertools import chain, count
from string import ascii_uppercase

from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.schemas.fields import FORMS
from pulse990.schemas.settings import Settings
from pulse990.schemas.states import STATES
from pulse990.tasks.sources.names import Collection
from pulse990.tasks.sources.remote import Remote
from pulse990.tasks.sources.web import probe_url, read_page
from pulse990.tasks.storage.workspace import WorkspacePaths

_FIRST_EXTRACT, _FIRST_ARCHIVE, _FIRST_MONTHLY_ARCHIVE = 2012, 2017, 2021
_PAGE = "/charities-non-profits/form-990-series-downloads"
_LINK = re.compile(r"/990/xml/(20\d\d)/(\w+)\.zip")
_MAX_CONCURRENT_PROBES = 4


def find_irs_files(
    workspace: WorkspacePaths, settings: Settings, collection: Collection
) -> list[Remote]:
    site = IrsSite(workspace, settings, collection)
    finders: dict[str, Callable[[], list[Remote]]] = {
        "irs-extracts": site.find_extracts,
        "irs-bmf": site.find_master_file,
        "irs-revocations": site.find_revocations,
        "irs-efile": site.find_archives,
    }
    if collection.name == "irs":
        remotes = [remote for find in finders.values() for remote in find()]
        has_content = any(
            remote.source.collection in ("irs-extracts", "irs-efile") for remote in remotes
        )
    else:
        has_content = bool(remotes := finders[collection.name]())
    if has_content:
        return remotes
    if collection.years and collection.name in ("irs", "irs-extracts", "irs-efile"):
        raise InputError(
            f"The IRS has no {collection.name} filings for those years. They count by year of "
            f"release: extracts from {_FIRST_EXTRACT}, XML archives from {_FIRST_ARCHIVE}."
        )
    raise SourceUnavailableError(
        f"The IRS's server shows no file for {collection.name}; it may be down."
    )


class IrsSite:
    def __init__(
        self, workspace: WorkspacePaths, settings: Settings, collection: Collection
    ) -> None:
        self._workspace, self._collection = workspace, collection
        self._www, self._apps = settings.irs_url.rstrip("/"), settings.irs_apps_url.rstrip("/")

    def find_extracts(self) -> list[Remote]:
        by_year = self._extracts_by_year.items()
        return [
            remote
            for year, remotes in by_year
            if self._collection.includes_year(year)
            for remote in remotes
        ]

    @cached_property
    def _extracts_by_year(self) -> dict[int, list[Remote]]:
        def find(year: int) -> list[Remote]:
            stem = f"{year % 100}{'eofinextract' if year < 2018 else 'eoextract'}"
            # The EZ's name changes from year to year, even in its letter case.
            forms = (["990"], ["990ez", "990EZ", "ez", "EZ"])
            return [
                remote
                for endings in forms
                for remote in self._probe_first(
                    "irs-extracts", [f"{stem}{end}.zip" for end in endings]
                )
            ]

        years = range(_FIRST_EXTRACT, date.today().year + 1)
        return dict(zip(years, _probe_concurrently(find, years), strict=True))

    def find_master_file(self) -> list[Remote]:
        def find(suffixes: Sequence[str]) -> list[Remote]:
            groups = _probe_concurrently(
                lambda suffix: self._probe_first("irs-bmf", [f"eo{suffix}.csv"]), suffixes
            )
            return [remote for remotes in groups for remote in remotes]

        regions = find("1234")
        # The states' files repeat the regions' rows, so they serve only where one is missing.
        return regions + (find([f"_{code.lower()}" for code in STATES]) if len(regions) < 4 else [])

    def find_revocations(self) -> list[Remote]:
        url = f"{self._apps}/pub/epostcard/data-download-revocation.zip"
        return list(filter(None, [probe_url(self._workspace, url, "irs-revocations")]))

    def find_archives(self) -> list[Remote]:
        years = range(_FIRST_ARCHIVE, date.today().year + 1)
        selected_years = list(filter(self._collection.includes_year, years))
        if self._collection.name == "irs":
            selected_years = list(filter(self._needs_archives, selected_years))
        if not selected_years:
            return []
        linked = {(int(year), name) for year, name in _LINK.findall(read_page(self._www + _PAGE))}
        remotes = self._probe_archives(
            (year, names) for year in selected_years for names in _generate_archive_names(year)
        )
        probed_names = {remote.source.path.stem for remote in remotes}
        remotes += self._probe_archives(
            (year, [name])
            for year, name in linked
            if year in selected_years and name not in probed_names
        )
        return sorted(remotes, key=lambda remote: remote.source.location)

    def find_archives_after(self, last_name: str) -> list[Remote]:
        """Return the monthly archives that follow `last_name`, by HEAD requests alone."""
        years = range(max(int(last_name[:4]), _FIRST_MONTHLY_ARCHIVE), date.today().year + 1)
        return self._probe_archives(
            (year, [name for name in names if name > last_name])
            for year in years
            for names in _generate_archive_names(year)
        )

    def _needs_archives(self, year: int) -> bool:
        """Return whether `year` lacks one form's extract, or follows the last complete pair."""
        if extracts := self._extracts_by_year[year]:
            return len(extracts) < len(FORMS)
        later = [remotes for other, remotes in self._extracts_by_year.items() if other > year]
        earlier = [remotes for other, remotes in self._extracts_by_year.items() if other < year]
        has_begun = any(earlier) or not any(later)
        return has_begun and all(len(remotes) < len(FORMS) for remotes in later)

    def _probe_archives(self, series: Iterable[tuple[int, Iterable[str]]]) -> list[Remote]:
        return list(chain.from_iterable(_probe_concurrently(self._probe_until_missing, series)))

    def _probe_until_missing(self, series: tuple[int, Iterable[str]]) -> list[Remote]:
        year, names = series
        remotes = []
        for name, _ in zip(names, range(50), strict=False):
            url = f"{self._apps}/pub/epostcard/990/xml/{year}/{name}.zip"
            if not (remote := probe_url(self._workspace, url, "irs-efile")):
                break
            remotes.append(remote)
        return remotes

    def _probe_first(self, collection: str, names: list[str]) -> list[Remote]:
        for name in names:
            if remote := probe_url(self._workspace, f"{self._www}/pub/irs-soi/{name}", collection):
                return [remote]
        return []


def _generate_archive_names(year: int) -> Iterator[Iterable[str]]:
    """Yield sequences of names, each of which is probed up to its first missing file."""
    if year < _FIRST_MONTHLY_ARCHIVE:
        yield (f"download990xml_{year}_{number}" for number in count(1))
        yield (f"{year}_TEOS_XML_CT{number}" for number in count(1))
        return
    for month in range(1, 13):
        yield [f"{year}_TEOS_XML_{month:02}{letter}" for letter in ascii_uppercase]


def _probe_concurrently(find: Callable, items: Iterable) -> list[list[Remote]]:
    # On the first failure `map` cancels the rest, so a dead server costs one round of retries.
    with ThreadPoolExecutor(_MAX_CONCURRENT_PROBES) as pool:
        return list(pool.map(find, items))
