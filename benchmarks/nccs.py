"""The source nccs against a local server: bytes transferred and peak memory, for eight tax years.

python benchmarks/nccs.py ARCHIVE.zip DIRECTORY [ORGANIZATION_COUNT]

The tables hold simulated filings, padded to the real column count. Real returns fill more lines,
so the bytes per return are also measured on tables built from the archive.
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measurement import EXECUTABLE, measure, select_workspace

from pulse990.tasks.readers.nccs_files import parse_part, select_columns
from pulse990.tasks.readers.returns import read_archive
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths

sys.path.append(str(Path(__file__).parents[1]))

from tests.nccs_site import (
    convert_simulated_filings,
    serve_directory,
    write_nccs_tables,
    write_settings,
)

TAX_YEARS = range(2018, 2026)
# About 568,000 returns a year, as in NCCS's tables for 2023.
NATIONAL_ORGANIZATION_COUNT = 575_000


def set_tax_year(filings: pa.Table, year: int) -> pa.Table:
    """Put all rows into one year's files."""
    return filings.drop_columns("tax_year").append_column("tax_year", pa.repeat(year, len(filings)))


def measure_bytes_per_return(archive: Path, directory: Path) -> float:
    """Return the compressed size of the needed columns, in tables of the archive's returns."""
    filings = pa.concat_tables(tables["filings"] for tables in read_archive(archive, archive.name))
    size = 0
    for path in write_nccs_tables(set_tax_year(filings, TAX_YEARS[0]), directory).iterdir():
        metadata = pq.read_metadata(path)
        indices = select_columns(parse_part(path.name) or "", metadata.schema.names).values()
        for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
            size += sum(row_group.column(index).total_compressed_size for index in indices)
    return size / len(filings)


def main(archive: Path, directory: Path, organization_count: int) -> None:
    site_directory, workspace = directory / "nccs-site", WorkspacePaths(directory / "nccs-home")
    for year in TAX_YEARS:
        filings = convert_simulated_filings(simulate_filings(organization_count, [year], year))
        write_nccs_tables(set_tax_year(filings, year), site_directory / "tables")
    served_bytes = sum(path.stat().st_size for path in (site_directory / "tables").iterdir())

    select_workspace(workspace.root)
    with serve_directory(site_directory) as site:
        write_settings(workspace, site)
        for label in ("first run", "unchanged run"):
            site.transfers.clear()
            _, peak = measure(EXECUTABLE, "ingest", "nccs")
            print(
                f"{label}: {site.body_bytes:,} body bytes in {len(site.transfers):,} requests, "
                f"peak memory {peak / 1e9:.2f} GB",
                flush=True,
            )
    filing_count = Catalog.load(workspace).total.filing_count
    print(f"{filing_count:,} filings, from tables of {served_bytes:,} bytes")
    bytes_per_return = measure_bytes_per_return(archive, site_directory / "real")
    print(
        f"real returns: {bytes_per_return:.0f} bytes each, "
        f"or {bytes_per_return * filing_count / 1e9:.2f} GB for {filing_count:,}"
    )
    shutil.rmtree(site_directory)
    shutil.rmtree(workspace.root)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    count = int(sys.argv[3]) if len(sys.argv) == 4 else NATIONAL_ORGANIZATION_COUNT
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), count)
