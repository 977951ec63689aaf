"""Ingesting an extract of real size and width, beside pandas reading it, without imports.

    python benchmarks/extract.py SAMPLE.csv

The sample's rows are repeated under new EINs; one in a thousand shares its EIN with another.
pulse990's time covers the checksum, decoding, typing, Great Expectations and writing Parquet.
"""

import logging
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds
from pulse990.tasks.execution.progress import log
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.readers.layout import HeaderMatcher
from pulse990.tasks.sources.local import compute_file_checksum, find_sources
from pulse990.tasks.storage.workspace import WorkspacePaths

ROWS = 350_000
ROUNDS = 3


def ingest(path: Path, validate: bool = True) -> None:
    with tempfile.TemporaryDirectory() as directory, raise_gc_thresholds():
        workspace = WorkspacePaths(Path(directory))
        (source,) = find_sources(workspace, [str(path)])
        staged = stage_source(workspace, source)
        if validate:
            commit_batch(workspace, staged)


def split_cells(header: list[str], path: Path) -> None:
    """What precedes typing and validation: the checksum, and the text of the known columns."""
    layout = HeaderMatcher({}).recognize(path.name, header, [])
    names = [header[index] for index in layout.column_indices]
    with ThreadPoolExecutor(1) as executor:
        executor.submit(compute_file_checksum, path)
        csv.read_csv(
            pa.memory_map(str(path)),
            csv.ReadOptions(block_size=1 << 22),
            csv.ParseOptions(quote_char=False),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
            ),
        )


def measure_seconds(read: Callable[[Path], object], path: Path) -> float:
    started = time.perf_counter()
    read(path)
    return time.perf_counter() - started


def main(sample: Path) -> None:
    log.setLevel(logging.ERROR)
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    rows = pd.read_csv(sample, dtype=str)
    table = pa.table(rows).take(np.random.default_rng(0).integers(len(rows), size=ROWS))
    eins = pa.array(10**8 + np.arange(ROWS) * 999 // 1000)
    table = table.set_column(rows.columns.get_loc("EIN"), "EIN", eins)
    with tempfile.TemporaryDirectory() as directory:
        options = csv.WriteOptions(quoting_style="none", quoting_header="none")
        csv.write_csv(table, path := Path(directory, "extract.csv"), options)
        print(f"{ROWS:,} rows, {table.shape[1]} columns, {path.stat().st_size / 1e6:.0f} MB")
        del table
        readers = {
            "pandas.read_csv": pd.read_csv,
            "SHA-256 and Arrow's split": partial(split_cells, list(rows)),
            "pulse990, before validation": partial(ingest, validate=False),
            "pulse990": ingest,
        }
        rounds = [[measure_seconds(read, path) for read in readers.values()] for _ in range(ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for name, elapsed in zip(readers, best, strict=True):
        print(f"{name:28} {elapsed:5.2f} s  {best[0] / elapsed:.1f}x")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
