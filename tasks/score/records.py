"""Converts table rows to dictionaries of JSON's types."""

import json
from typing import Any

import pandas as pd

type Record = dict[str, Any]


def convert_to_records(table: pd.DataFrame) -> list[Record]:
    """Nulls become None, and dates become YYYY-MM-DD."""
    dates = {name: "str" for name, dtype in table.dtypes.items() if dtype.kind == "M"}
    return json.loads(table.astype(dates).to_json(orient="records"))
