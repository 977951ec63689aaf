"""Writes a table as Parquet, CSV or Excel, never over an input or the home's state."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from pulse990.schemas.columns import FORECASTS, SCORES
from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.file_types import SUFFIXES, get_suffix
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.outputs import write_atomically
from pulse990.tasks.storage.workspace import WorkspacePaths

_TABLE_SUFFIXES = (".parquet", ".csv", ".xlsx")
_DEFINITIONS = {"scores": SCORES, "forecasts": FORECASTS}


def require_safe_output(
    workspace: WorkspacePaths, output_path: Path, input_paths: Iterable[Path] = ()
) -> None:
    """Raise if `output_path` is an input, a source of the lake, or part of the home's state."""
    resolved_path = output_path.resolve()
    # A link is replaced where it is, so both its location and its target count.
    candidates = {resolved_path, output_path.parent.resolve() / output_path.name}
    state_paths = [
        *workspace.internal_directories,
        workspace.settings,
        workspace.regions,
        workspace.recipes,
        workspace.lock,
    ]
    if any(path.is_relative_to(state.resolve()) for path in candidates for state in state_paths):
        raise InputError(
            f"Cannot write {output_path}: it is part of the state of the home {workspace.root}. "
            "Choose another path."
        )
    if not output_path.is_file():
        return
    sources = [
        Path(location) for location in Catalog.load(workspace).sources if "://" not in location
    ]
    for paths, member_suffixes, role in (
        (input_paths, SUFFIXES, "an input of this command"),
        (sources, (".xml",), "a source of the lake"),
    ):
        for path in filter(os.path.exists, paths):
            is_member = get_suffix(resolved_path.name) in member_suffixes
            is_member &= resolved_path.is_relative_to(path.resolve())
            if is_member or output_path.samefile(path):
                raise InputError(
                    f"Cannot write {output_path}: it would overwrite {role}. Choose another path."
                )


def require_table_suffix(output_path: Path) -> str:
    if (suffix := output_path.suffix.lower()) not in _TABLE_SUFFIXES:
        raise InputError(
            f"Cannot write {output_path}: the name must end in {', '.join(_TABLE_SUFFIXES)}."
        )
    return suffix


def write_table(table: pa.Table, table_name: str, output_path: Path) -> None:
    suffix = require_table_suffix(output_path)
    with write_atomically(output_path) as temporary_path:
        if suffix == ".xlsx":
            from pulse990.tasks.export.workbook import write_workbook

            title = table_name.replace("_", " ").capitalize()
            write_workbook(table, temporary_path, title, _DEFINITIONS.get(table_name, {}))
        else:
            (_write_csv if suffix == ".csv" else pq.write_table)(table, temporary_path)


def _write_csv(table: pa.Table, path: Path) -> None:
    header = io.StringIO()
    headings = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    csv.writer(header, lineterminator="\n").writerow(headings)
    escaped = pa.table(list(map(_escape_formulas, table.columns)), table.column_names)
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        arrow_csv.write_csv(escaped, file, arrow_csv.WriteOptions(include_header=False))


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, r"^([=+@\t\r-])", r"'\1")
    return column
