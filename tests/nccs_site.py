"""Writes filings as NCCS's e-file tables, and serves a directory as S3 would."""

import re
import time
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from pulse990.schemas.nccs import COLUMNS_BY_FORM, TABLES, get_part
from tests.support import QuietHandler, start_http_server

COLUMN_COUNTS = {"00": 55, "01": 51, "04": 62, "08": 88, "09": 158, "10": 86, "11": 19}
FOREIGN_FIELDS = {"state": "foreign_province", "zip": "foreign_postal_code"}
KEY_FIELDS = ("ein", "name", "form", "tax_year")


def convert_simulated_filings(filings):
    """Return simulated filings as the XML reader would give them."""
    serials = filings.year.astype("int64") * 10**14 + 10**13 + filings.index
    is_501c3 = filings.subsection == 3
    filings = filings.assign(
        filing_id=serials.astype("str"),
        tax_year=filings.period_begin.dt.year,
        is_501c3=is_501c3,
        subsection=filings.subsection.astype("Int64").mask(is_501c3),
    )
    return pa.Table.from_pandas(filings, preserve_index=False)


def format_column(filings, name):
    if name not in filings.column_names:
        return pa.nulls(len(filings), pa.string())
    values = filings[name].combine_chunks()
    if (foreign_name := FOREIGN_FIELDS.get(name)) in filings.column_names:
        return pc.coalesce(values, filings[foreign_name].combine_chunks())
    if name == "subsection":
        number = pc.if_else(filings["is_501c3"].fill_null(False).combine_chunks(), 3, values)
        return pc.binary_join_element_wise("501c", number.cast(pa.string()), "")
    if name == "filed_at":
        return values.cast(pa.timestamp("s")).cast(pa.string())
    if name.startswith("period_"):
        return values.cast(pa.date32()).cast(pa.string())
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "X", "0")
    return values.cast(pa.string())


def build_part(filings, part, is_old_release):
    name_index = 1 if is_old_release else 0
    prefix = "" if is_old_release else "OID-"
    object_ids = filings["filing_id"].cast(pa.string())
    columns = {"OBJECTID": pc.binary_join_element_wise(prefix, object_ids, "")}
    for form, declared in COLUMNS_BY_FORM.items():
        is_form = pc.equal(filings["form"], form)
        for name, column in declared.items():
            if get_part(column) == part or name in KEY_FIELDS:
                is_renamed = column[0].startswith("F9_") and len(column) > 1
                heading = column[name_index if is_renamed else 0]
                text = format_column(filings, name)
                columns[heading] = pc.if_else(is_form, text, columns.get(heading))
    return columns


def add_padding(columns, part):
    """Interleave sparse columns of numbers, up to the real table's column count."""
    rng, row_count = np.random.default_rng(0), len(columns["OBJECTID"])
    indices = pa.array(rng.integers(0, 200, row_count), pa.int32(), rng.random(row_count) < 0.8)
    padding = pa.DictionaryArray.from_arrays(indices, rng.integers(0, 10**6, 200).astype(str))
    count = COLUMN_COUNTS[part] - len(columns)
    padded = columns | {f"F9_{part}_UNUSED_{index}": padding for index in range(count)}
    key, *others = padded
    return {
        name: padded[name] for name in (key, *sorted(others, key=lambda n: zlib.crc32(n.encode())))
    }


def write_nccs_tables(
    filings, directory, suffix=".parquet", is_old_release=False, group_size=50_000
):
    """Write each table of each tax year, sorted by EIN. `filings` has the lake's columns."""
    directory.mkdir(parents=True, exist_ok=True)
    for year in filings["tax_year"].unique().to_pylist():
        rows = filings.filter(pc.field("tax_year") == year).sort_by("ein")
        for part, name in TABLES.items():
            table = pa.table(add_padding(build_part(rows, part, is_old_release), part))
            path = directory / f"{name}-{year}{suffix}"
            if suffix == ".parquet":
                pq.write_table(table, path, group_size, compression="zstd", store_schema=False)
            else:
                csv.write_csv(table, path)
    return directory


@dataclass
class Site:
    url: str = ""
    # The path and the body size of each GET.
    transfers: list = field(default_factory=list)
    # Takes the path of a GET, and returns None, "busy", "drop", "slow" or "no range".
    get_fault: object = lambda path: None

    @property
    def body_bytes(self):
        return sum(size for _, size in self.transfers)


@contextmanager
def serve_directory(root):
    site = Site()

    class Handler(QuietHandler):
        def respond(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            path = root / self.path.lstrip("/")
            if not path.is_file():
                return self.respond(403 if "F9-" in self.path else 404, {"Content-Length": 0})
            fault = site.get_fault(self.path) if self.command == "GET" else None
            if fault == "busy":
                return self.respond(503, {"Content-Length": 0})
            stat = path.stat()
            headers = {
                "ETag": f'"{stat.st_mtime_ns}"',
                "Last-Modified": formatdate(stat.st_mtime, usegmt=True),
            }
            match = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            start, end = 0, stat.st_size
            if is_range := bool(match) and fault != "no range":
                start, end = int(match[1]), min(int(match[2] or end) + 1, end)
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{stat.st_size}"
            self.respond(206 if is_range else 200, headers | {"Content-Length": end - start})
            if self.command == "GET":
                with path.open("rb") as file:
                    file.seek(start)
                    self.send_body(file.read(max(0, end - start)), fault)
            return None

        def send_body(self, body, fault):
            middle = (len(body) + 1) // 2
            site.transfers.append((self.path, middle if fault == "drop" else len(body)))
            try:
                self.wfile.write(body[:middle])
                time.sleep(0.3 if fault == "slow" else 0)
                self.wfile.write(b"" if fault == "drop" else body[middle:])
            except ConnectionError:
                pass

        do_HEAD = do_GET

    with start_http_server(Handler) as site.url:
        yield site


def write_settings(workspace, site, extra=""):
    """Point every named source at `site`, whose tables are in the directory `tables`."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    urls = f"irs_url: {site.url}\nirs_apps_url: {site.url}\nnccs_url: {site.url}/tables\n"
    workspace.settings.write_text(urls + extra)
