"""The rules for e-filed rows that lack lines: which lines are unknown, and which copy is kept.

A null amount of an e-filed return means 0, unless the row's `unknown_lines` names it.
"""

from collections import Counter
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.fields import FIELDS, TOTALS
from pulse990.tasks.storage.workspace import WorkspacePaths

_RETURN_KEY = ["filing_id", "ein", *TOTALS]
_OBJECT_ID = r"^\d{18}$"
# Below this share of a batch's rows, a line is unknown only for single returns.
_MIN_UNKNOWN_SHARE = 0.1


def mark_undeclared_lines(workspace: WorkspacePaths, batch: str, filings: pa.Table) -> pa.Table:
    """Add to `unknown_lines` the amounts that were declared after `batch` was read."""
    stored = set(pq.read_schema(workspace.locate_batch_file("filings", batch)).names)
    names = [name for name, field in FIELDS.items() if field.kind == "money" and name not in stored]
    if not names:
        return filings
    text = pc.binary_join_element_wise(
        filings["unknown_lines"], " ".join(names), " ", null_handling="skip"
    )
    index = filings.schema.get_field_index("unknown_lines")
    return filings.set_column(index, "unknown_lines", pc.if_else(filings["is_xml"], text, None))


def find_unknown_lines(filings: pa.Table) -> set[str]:
    """Return the lines that are unknown in a substantial share of the rows."""
    counts = Counter[str]()
    for entry in filings["unknown_lines"].drop_null().value_counts().to_pylist():
        counts.update(dict.fromkeys(entry["values"].split(), entry["counts"]))
    return {name for name, count in counts.items() if count > _MIN_UNKNOWN_SHARE * len(filings)}


def drop_partial_copies(filings: pa.Table) -> pa.Table:
    """Keep, of each e-filed return in several sources, the last copy with the most values."""
    has_object_id = pc.match_substring_regex(filings["filing_id"], _OBJECT_ID)
    is_return = pc.and_(filings["is_xml"], has_object_id).fill_null(False)
    ids = filings["filing_id"].filter(is_return).value_counts()
    repeated_ids = ids.field("values").filter(pc.greater(ids.field("counts"), 1))
    if not len(repeated_ids):
        return filings
    is_copy = pc.and_(is_return, pc.is_in(filings["filing_id"], repeated_ids)).to_numpy()
    copies = filings.filter(is_copy)
    is_present = (copies[name].is_valid() for name in copies.column_names if name in FIELDS)
    value_counts = reduce(pc.add, (mask.cast(pa.int32()) for mask in is_present)).to_numpy()
    # At an equal count, a copy without unknown lines says which of its nulls are 0.
    order = np.lexsort([copies["unknown_lines"].is_null().to_numpy(), value_counts])
    is_redundant = copies.select(_RETURN_KEY).take(order).to_pandas().duplicated(keep="last")
    is_kept = np.ones(len(filings), bool)
    is_kept[np.flatnonzero(is_copy)[order[is_redundant.to_numpy()]]] = False
    return filings.filter(is_kept)
