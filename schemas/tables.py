"""The Arrow schemas of the tables that ingestion stores."""

import pyarrow as pa

from pulse990.schemas.directory import DIRECTORY_FIELDS
from pulse990.schemas.field import Kind
from pulse990.schemas.fields import FIELDS

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "text": pa.string(),
    "ein": pa.string(),
    "zip": pa.string(),
    "state": pa.string(),
    "form": pa.string(),
    "flag": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", tz="UTC"),
    "year": pa.int64(),
    "leading_year": pa.int64(),
    "count": pa.int64(),
    "money": pa.int64(),
}

# `source_row` is a table's row number or a member's number in its archive. With `source`, it
# distinguishes rows whose `filing_id` is the same.
_ORIGIN = [("source", pa.string()), ("source_row", pa.int64())]
ROW_KEY = [name for name, _ in _ORIGIN]

FILINGS = pa.schema(
    [
        ("filing_id", pa.string()),
        *((name, ARROW_TYPES[field.kind]) for name, field in FIELDS.items() if not field.continues),
        # An e-filed return, from its XML or from NCCS's tables.
        ("is_xml", pa.bool_()),
        # The amounts, separated by spaces, that the source of an e-filed return has no column for.
        ("unknown_lines", pa.string()),
        *_ORIGIN,
    ]
)
REJECTED = pa.schema([*_ORIGIN, ("filing_id", pa.string()), ("reason", pa.string())])
SKIPPED = pa.schema([*_ORIGIN, ("filing_id", pa.string()), ("form", pa.string())])
DIRECTORY = pa.schema(
    [
        *((name, ARROW_TYPES[field.kind]) for name, field in DIRECTORY_FIELDS.items()),
        ("origin", pa.string()),
        *_ORIGIN,
    ]
)

BATCH_TABLES = {
    "filings": FILINGS,
    "rejected": REJECTED,
    "skipped": SKIPPED,
    "directory": DIRECTORY,
}
