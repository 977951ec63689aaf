"""Finds a table's header row, what kind of table it is, and which columns hold which fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from pulse990.schemas.directory import ALL_FIELDS, DIRECTORY_FIELDS, Origin
from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.fields import FIELDS, TOTALS
from pulse990.schemas.nccs import HEADER_PART, TABLES
from pulse990.schemas.parts import PART_FIELDS
from pulse990.tasks.readers.nccs_files import infer_part
from pulse990.tasks.readers.units import split_heading_unit

# The header must be within this many rows, after any title and notes.
HEADER_SEARCH_ROW_COUNT = 50

_DESCRIPTIVE_FIELDS = {"state", "zip", "county", "city", "ntee"}
# The IRS's master file, and NCCS's unified one.
_MASTER_FILE_SIGNATURES = (
    {"ruling", "filingreqcd", "assetcd"},
    {"orgnamecurrent", "bmfsubsectioncode"},
)
_INDEX_SIGNATURE = {"objectid", "dln"}
# The IRS's extracts have no column for the form, but name their totals differently.
_FORM_SIGNATURES = {"990": {"subseccd", "totfuncexpns"}, "990EZ": {"totexpns"}}


class HeaderNotFoundError(InputError):
    """No table was found. Among a workbook's sheets or an archive's members, it is skipped."""


class IncompleteTableError(HeaderNotFoundError):
    """A table has figures, but lacks a required column."""


@dataclass(frozen=True)
class Layout:
    kind: Literal["filings"] | Origin
    # For each field, the columns that may hold it, best first.
    columns: dict[str, list[int]]
    header: tuple[str, ...]
    form: str | None = None
    reads_all_columns: bool = False

    @property
    def width(self) -> int:
        return len(self.header)

    @property
    def is_own_export(self) -> bool:
        """Whether this is pulse990's `filings` export, whose values are already resolved."""
        return "is_xml" in self.header

    @property
    def column_indices(self) -> list[int]:
        if self.reads_all_columns:
            return list(range(self.width))
        return sorted({index for indices in self.columns.values() for index in indices})


@lru_cache(maxsize=4096)
def normalize_heading(heading: str) -> str:
    """Return `heading` without its unit, letter case, spaces and punctuation."""
    label = split_heading_unit(heading[:200])[0].casefold()
    return re.sub(r"\((in )?(usd|\$|dollars)?\s*\)|[\W_]", "", label)


_FIELD_AND_RANK = {
    normalize_heading(heading): (field.name, rank)
    for field in ALL_FIELDS.values()
    for rank, heading in enumerate((field.name, *field.columns))
}


def parse_columns(options: Iterable[str]) -> dict[str, str]:
    """Return the heading for each field, from options such as `revenue=Total Rev`."""
    mapping: dict[str, str] = {}
    for option in options:
        name, _, heading = (part.strip() for part in option.partition("="))
        if not heading:
            raise InputError(f'Write the column {option!r} as FIELD=HEADING: revenue="Total Rev".')
        if (name := name.lower()) not in ALL_FIELDS:
            raise InputError(f"There is no field {name!r}.{suggest_closest(name, ALL_FIELDS)}")
        if name in mapping or normalize_heading(heading) in map(
            normalize_heading, mapping.values()
        ):
            raise InputError(f"The column {option!r} repeats a field or a heading.")
        mapping[name] = heading.strip("\"'")
    return mapping


class HeaderMatcher:
    """Maps headings to fields: those of the public layouts, and those in `mapping`."""

    accepts_statements = True

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self._mapping = dict(mapping or {})
        defaults = {
            text: target
            for text, target in _FIELD_AND_RANK.items()
            if target[0] not in self._mapping
        }
        mapped = {normalize_heading(text): (name, 0) for name, text in self._mapping.items()}
        self._fields_by_heading = defaults | mapped

    def find_field(self, heading: str) -> str | None:
        return self._fields_by_heading.get(normalize_heading(heading), (None, 0))[0]

    def get_heading(self, name: str) -> str:
        return self._mapping.get(name, name)

    def is_header(self, cells: Sequence[str]) -> bool:
        fields = set(map(self.find_field, cells)) - {None}
        return len(fields) > (1 if "ein" in fields else 2) or infer_part(cells) in TABLES

    def has_totals(self, cells: Sequence[str]) -> bool:
        return len(set(TOTALS).intersection(map(self.find_field, cells))) > 1

    def create_header_error(self, table: str) -> InputError:
        return HeaderNotFoundError(
            f"Cannot read {table} as a table of filings: no row near its top names the columns. "
            f"It needs a header with ein, year, {', '.join(TOTALS)}, or --column for each."
        )

    def recognize(
        self,
        table: str,
        header: Sequence[str],
        title_rows: Sequence[Sequence[str]] = (),
        requires_filings: bool = False,
    ) -> Layout:
        normalized = [normalize_heading(heading) for heading in header]
        columns = self._find_columns(table, header)
        origin = None if requires_filings else _find_directory_origin(columns, normalized)
        # One mapping serves every table of a directory, and a list of organizations has no year.
        optional_fields = {"year", "period_end"} if origin else set()
        for name, heading in self._mapping.items():
            if name not in columns and name not in optional_fields:
                hint = suggest_closest(heading, header)
                raise IncompleteTableError(
                    f"Cannot read {table}: no column is headed {heading!r}.{hint}"
                )
        if origin:
            names = columns.keys() & {*DIRECTORY_FIELDS, "foreign_country"}
            return Layout(origin, {name: columns[name] for name in sorted(names)}, tuple(header))
        _require_filings(table, columns, header)
        if "netgainlosssales" in normalized and "investmentincome" in normalized:
            # In current NCCS Core, that heading is line VIII-3 alone.
            columns["interest_and_dividends"] = columns.pop("investment_income", [])
        forms = [
            form for form, signature in _FORM_SIGNATURES.items() if signature <= set(normalized)
        ]
        return Layout(
            "filings",
            {
                n: indices
                for n, indices in columns.items()
                if indices and (n in FIELDS or n in PART_FIELDS)
            },
            tuple(header),
            forms[0] if len(forms) == 1 and "form" not in columns else None,
        )

    def _find_columns(self, table: str, header: Sequence[str]) -> dict[str, list[int]]:
        ranked: defaultdict[str, dict[int, int]] = defaultdict(dict)
        normalized = [normalize_heading(heading) for heading in header]
        has_total = {self.find_field(text) for text in normalized if text.startswith("tot")}
        for index, text in enumerate(normalized):
            if text not in self._fields_by_heading:
                continue
            name, rank = self._fields_by_heading[text]
            # Beside "Total Revenue", "Revenue" is a subtotal.
            if name in has_total and text.rstrip("s") == normalize_heading(name).rstrip("s"):
                continue
            if rank in ranked[name]:
                raise InputError(
                    f"Cannot read {table}: columns {ranked[name][rank] + 1} and {index + 1} "
                    f"are both headed {header[index].strip()!r}. Rename or remove one."
                )
            ranked[name][rank] = index
        return {
            name: [indices[rank] for rank in sorted(indices)] for name, indices in ranked.items()
        }


def _find_directory_origin(columns: dict[str, list[int]], normalized: list[str]) -> Origin | None:
    if "ein" not in columns or columns.keys() & set(TOTALS):
        return None
    if any(signature.issubset(normalized) for signature in _MASTER_FILE_SIGNATURES):
        return "master file"
    if "revoked_on" in columns:
        return "revocations"
    # Filings whose totals have unknown headings must not be classified as a directory.
    # NCCS's master file has undated totals, whose headings end in RECENT.
    has_figures = any(
        re.search("rev|income|exp|asset|liab", heading) and not heading.endswith("recent")
        for heading in normalized
    )
    return "list" if columns.keys() & _DESCRIPTIVE_FIELDS and not has_figures else None


def _require_filings(table: str, columns: dict[str, list[int]], header: Sequence[str]) -> None:
    missing = [name for name in ("ein", *TOTALS) if name not in columns]
    # Any two of assets, liabilities and net assets give the third.
    if "net_assets" in columns and columns.keys() & {"assets", "liabilities"}:
        missing = [name for name in missing if name not in ("assets", "liabilities")]
    if missing and _INDEX_SIGNATURE.issubset(map(normalize_heading, header)):
        raise HeaderNotFoundError(
            f"Cannot read {table}: it is an index of returns, with neither figures nor addresses. "
            "Ingest the archives that it lists, or the source irs-efile."
        )
    has_ending_year = "year" in columns or "period_end" in columns
    if (missing or not has_ending_year) and (part := infer_part(header)) in TABLES:
        raise (IncompleteTableError if columns.keys() & set(TOTALS) else HeaderNotFoundError)(
            f"Cannot read {table} alone: it is the NCCS table {TABLES[part]}, which is joined "
            f"with {TABLES[HEADER_PART]} and the others of its tax year. Put them, unzipped, in "
            "one directory."
        )
    if not has_ending_year and "tax_year" not in columns:
        missing.insert(0, "year")
    if missing:
        error_type = IncompleteTableError if columns.keys() & set(TOTALS) else HeaderNotFoundError
        raise error_type(
            f"Cannot read {table} as a table of filings: it has no column for "
            f'{", ".join(missing)}. Name each, as in --column {missing[0]}="Its Heading".'
        )
    if not has_ending_year:
        heading = header[columns["tax_year"][0]].strip()
        raise IncompleteTableError(
            f"Cannot read {table}: {heading!r} is the year in which a period begins, and no column "
            'says when it ends. Name that column with --column period_end="Its Heading"; or, if '
            f'every period ends in the year given, use --column year="{heading}".'
        )
