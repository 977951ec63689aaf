"""Finds NCCS's e-file tables under a base URL, and the IRS's files that complete them."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from urllib.parse import urlsplit

from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.schemas.nccs import HEADER_PART, TABLES
from pulse990.schemas.settings import Settings
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.sources.irs import IrsSite
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.names import Collection, redact_url
from pulse990.tasks.sources.nccs_tables import create_tables_remote
from pulse990.tasks.sources.remote import Remote, RemoteFile, get_download_path
from pulse990.tasks.sources.web import probe_file
from pulse990.tasks.storage.workspace import WorkspacePaths

FIRST_TAX_YEAR = 2009
DEFAULT_YEAR_COUNT = 8

_SUFFIXES = (".parquet", ".CSV", ".csv")
_TABLE_URL = re.compile(rf"(.*)/(?:{'|'.join(TABLES.values())})(-20\d\d)?\.(?:parquet|csv|CSV)")
# Tables that are built in one month hold the IRS's archives up to two months earlier.
_BUILD_LAG_MONTHS = 2


def find_nccs_files(
    workspace: WorkspacePaths, settings: Settings, collection: Collection
) -> list[Remote]:
    """Return the tables of the selected tax years, later archives, and the IRS's two lists."""
    base_url = settings.nccs_url
    all_years = range(date.today().year, FIRST_TAX_YEAR - 1, -1)
    newest_year = next((year for year in all_years if _probe_header(base_url, year)), None)
    if not newest_year:
        raise SourceUnavailableError(
            f"There is no {TABLES[HEADER_PART]} table of any tax year at {redact_url(base_url)}. "
            f"If NCCS has moved its release, change nccs_url in {workspace.settings}."
        )
    years = sorted(collection.years or range(newest_year - DEFAULT_YEAR_COUNT + 1, newest_year + 1))
    files_by_year = _probe_years(base_url, years)
    if not files_by_year or (collection.years and _has_gap(years, files_by_year, newest_year)):
        absent_years = ", ".join(str(year) for year in years if year not in files_by_year)
        raise InputError(
            f"NCCS has no tables for --years {absent_years}. They count by tax year, the year in "
            f"which a period begins, and the newest is {newest_year}."
        )
    remotes = _create_remotes(workspace, base_url, files_by_year)
    site = IrsSite(workspace, settings, collection)
    try:
        if years[-1] >= newest_year:
            files = [file for group in files_by_year.values() for file in group]
            remotes += site.find_archives_after(_find_last_archive(settings, files))
        return remotes + site.find_revocations() + site.find_master_file()
    except SourceUnavailableError as error:
        return [*remotes, _create_failing_remote(workspace, settings.irs_apps_url, error)]


def _create_failing_remote(workspace: WorkspacePaths, url: str, error: InputError) -> Remote:
    """Return a source whose download raises `error`, so that the others are still ingested."""

    def fetch(_: ProgressCallback) -> None:
        raise error

    location = redact_url(url)
    return Remote(
        Source(location, "", get_download_path(workspace, location, "", "irs")), url, 0, fetch
    )


def find_tables_at(workspace: WorkspacePaths, url: str) -> list[Remote]:
    """Return the tables beside the table at `url`, or all tables if `url` is a directory."""
    parsed = urlsplit(url)
    years: list[int | None]
    if parsed.query or parsed.fragment:
        return []
    if match := _TABLE_URL.fullmatch(url):
        url, years = match[1], [int(match[2][1:]) if match[2] else None]
    elif "." in parsed.path.rpartition("/")[2]:
        return []
    else:
        years = [None, *range(FIRST_TAX_YEAR, date.today().year + 1)]
    files_by_year = _probe_years(url, years)
    joinable = {year: files for year, files in files_by_year.items() if len(files) > 1}
    return _create_remotes(workspace, url, joinable)


def _has_gap(years: list[int], files_by_year: dict[int | None, list], newest_year: int) -> bool:
    return any(year not in files_by_year for year in years if year <= newest_year)


def _find_last_archive(settings: Settings, files: Iterable[RemoteFile]) -> str:
    """Return the last archive that the tables hold, by the settings or, if earlier, by date."""
    archives = [settings.nccs_last_archive]
    for modified in filter(None, (file.modified for file in files)):
        year, month = divmod(12 * modified.year + modified.month - 1 - _BUILD_LAG_MONTHS, 12)
        archives.append(f"{year}_TEOS_XML_{month + 1:02}A")
    return min(archives)


def _create_remotes(
    workspace: WorkspacePaths, base_url: str, files_by_year: dict[int | None, list[RemoteFile]]
) -> list[Remote]:
    remotes = []
    for year, files in files_by_year.items():
        # Also where the header table is missing, which the reader then reports.
        url = _get_table_url(base_url, TABLES[HEADER_PART], year, "")
        url += files[0].location[files[0].location.rindex(".") :]
        remotes.append(create_tables_remote(workspace, redact_url(url), url, files))
    return remotes


def _probe_years(base_url: str, years: Iterable[int | None]) -> dict[int | None, list[RemoteFile]]:
    """Return the tables of each year that has any, the header table first."""

    def probe_year(year: int | None) -> tuple[int | None, list[RemoteFile]]:
        files = (_probe_table(base_url, table, year) for table in TABLES.values())
        return year, list(filter(None, files))

    with ThreadPoolExecutor(len(TABLES)) as pool:
        return {year: files for year, files in pool.map(probe_year, years) if files}


def _probe_header(base_url: str, year: int) -> RemoteFile | None:
    return _probe_table(base_url, TABLES[HEADER_PART], year)


def _probe_table(base_url: str, table: str, year: int | None) -> RemoteFile | None:
    urls = (_get_table_url(base_url, table, year, suffix) for suffix in _SUFFIXES)
    return next(filter(None, map(probe_file, urls)), None)


def _get_table_url(base_url: str, table: str, year: int | None, suffix: str) -> str:
    return f"{base_url.rstrip('/')}/{table}{f'-{year}' if year else ''}{suffix}"
