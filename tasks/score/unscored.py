"""Finds why an organization's filings did not reach the panel."""

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.tables import ROW_KEY
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.lake import read_batch
from pulse990.tasks.storage.workspace import WorkspacePaths


def find_rejection_reasons(
    workspace: WorkspacePaths, catalog: Catalog, eins: set[str]
) -> dict[str, str]:
    """Return, for each of `eins`, why a filing of it was rejected, or "" if none was."""
    reasons = dict.fromkeys(sorted(eins), "")
    row_filter = pc.field("ein").isin(pa.array(eins, pa.string()))
    for name, batch in catalog.batches.items():
        if eins and batch.unusable_count:
            filings = read_batch(workspace, "filings", name, ["ein", *ROW_KEY], row_filter)
            rejected = filings.join(
                read_batch(workspace, "rejected", name), ROW_KEY, join_type="inner"
            )
            reasons |= zip(rejected["ein"].to_pylist(), rejected["reason"].to_pylist(), strict=True)
    return reasons
