"""Writes simulated filings as the IRS would: archives of XML, or extracts and a master file."""

import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pulse990.schemas.field import Field
from pulse990.schemas.fields import FIELDS, FORMS
from pulse990.tasks.execution.progress import create_progress_logger
from pulse990.tasks.storage.outputs import write_atomically

_FORM_CODES = {"990": "93493", "990EZ": "93492"}
_ON_BOTH = {"subsection": "subseccd", "assets": "totassetsend", "liabilities": "totliabend"}
# fmt: off
_EXTRACT_COLUMNS = {
    "990": _ON_BOTH | {
        "revenue": "totrevenue", "expenses": "totfuncexpns", "net_assets": "totnetassetend",
        "contributions": "totcntrbgfts", "program_revenue": "totprgmrevnue",
        "investment_income": "invstmntinc", "salaries": "othrsalwages", "cash": "nonintcashend",
        "depreciation": "deprcatndepletn", "property": "lndbldgsequipend",
        "unrestricted_net_assets": "unrstrctnetasstsend", "employees": "noemplyeesw3cnt",
        "ceased_operations": "ceaseoperationscd", "is_audited": "sepindaudfinstmtcd",
        "payables": "accntspayableend", "receivables": "accntsrcvblend",
    },
    "990EZ": _ON_BOTH | {
        "revenue": "totrevnue", "expenses": "totexpns", "net_assets": "totnetassetsend",
        "contributions": "totcntrbs", "program_revenue": "prgmservrev",
        "investment_income": "othrinvstinc", "final_return": "contractioncd",
    },
}
# `salaries` is the sum of these and `othrsalwages`.
_ZERO_PAY_COLUMNS = ("compnsatncurrofcr", "compnsatnandothr", "pensionplancontrb",
                     "othremplyeebenef", "payrolltx")
# fmt: on


def render_return_xml(filing: Mapping[str, Any], legacy: bool = False) -> str:
    """Return one filing as e-file XML, with each field where its declaration says."""
    form = filing["form"]
    tree: dict[str, Any] = {"ReturnHeader": {}, "ReturnData": {f"IRS{form}": {}}}
    for name, value in filing.items():
        field = FIELDS[name]
        paths = field.header or field.get_paths(form)
        if not paths or value is None or value is False:
            continue
        node = tree["ReturnHeader"] if field.header else tree["ReturnData"][f"IRS{form}"]
        *parents, leaf = (paths.legacy if legacy else paths.current).partition("|")[0].split("/")
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = _format_value(field, value)
    version = "2011v1.2" if legacy else "2016v3.0"
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<Return xmlns="http://www.irs.gov/efile" returnVersion="{version}">'
        f"{_render_elements(tree)}</Return>"
    )


def _format_value(field: Field, value: Any) -> str:
    if field.kind == "date":
        return f"{value:%Y-%m-%d}"
    if field.kind == "timestamp":
        return f"{value:%Y-%m-%dT%H:%M:%S}-05:00"
    return "X" if value is True else escape(str(value))


def _render_elements(tree: dict[str, Any]) -> str:
    parts = []
    for name, content in tree.items():
        if isinstance(content, str):
            parts.append(f"<{name}>{content}</{name}>")
        elif (first := next(iter(content), "")).startswith("@"):
            parts.append(f'<{name} {first[1:]}="{content[first]}">X</{name}>')
        else:
            parts.append(f"<{name}>{_render_elements(content)}</{name}>")
    return "\n".join(parts)


def _write_archive(filings: pd.DataFrame, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for row_index, filing in zip(filings.index, filings.to_dict("records"), strict=True):
            filing["tax_year"] = filing["period_begin"].year
            if filing["subsection"] == 3:
                filing |= {"is_501c3": True, "subsection": None}
            if filing["form"] == "990EZ" and not filing["liabilities"]:
                del filing["liabilities"]
            # Laid out as an object id, with the row's number where the day and serial go.
            day, serial = divmod(row_index, 10**5)
            object_id = f"{filing['filed_at'].year}{day:04}{_FORM_CODES[filing['form']]}{serial:05}"
            # No time of writing, so that the same seed gives the same bytes.
            member = zipfile.ZipInfo(f"{object_id}_public.xml")
            archive.writestr(
                member,
                render_return_xml(filing, filing["tax_year"] < 2013),
                zipfile.ZIP_DEFLATED,
                1,
            )


def _write_extract(filings: pd.DataFrame, form: str, path: Path) -> None:
    # An extract holds only the latest version of a return.
    rows = filings[filings.form == form].drop_duplicates("ein", keep="last")
    period = rows.year * 100 + rows.period_end.dt.month
    lines = {heading: rows[name] for name, heading in _EXTRACT_COLUMNS[form].items()}
    if form == "990":
        lines |= dict.fromkeys(_ZERO_PAY_COLUMNS, 0)
    _write_csv(pd.DataFrame({"EIN": rows.ein, "tax_pd": period, **lines}), path)


def _write_master_file(filings: pd.DataFrame, path: Path) -> None:
    rows = filings.drop_duplicates("ein", keep="last")
    entries = rows[["ein", "name", "city", "state", "zip", "subsection"]].rename(columns=str.upper)
    codes = {"RULING": rows.formation_year * 100 + 1, "ASSET_CD": 0, "FILING_REQ_CD": 1}
    _write_csv(entries.assign(**codes, NTEE_CD=rows.ntee), path)


def _write_csv(rows: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        file.write(",".join(rows).encode() + b"\n")
        options = csv.WriteOptions(include_header=False, quoting_style="none")
        csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), file, options)


def write_filings(filings: pd.DataFrame, output_directory: Path, format: str) -> list[Path]:
    advance, paths = create_progress_logger("Writing simulated filings", len(filings)), []

    def write(name: str, writer: Callable[[Path], None]) -> None:
        paths.append(output_directory / f"simulated_{name}")
        with write_atomically(paths[-1]) as temporary_path:
            writer(temporary_path)

    for year, rows in filings.groupby("year"):
        if format == "xml":
            write(f"{year}.zip", partial(_write_archive, rows))
        else:
            for form in FORMS:
                write(f"{year}_{form}.csv", partial(_write_extract, rows, form))
        advance(len(rows))
    if format == "table":
        write("master_file.csv", partial(_write_master_file, filings))
    return paths
