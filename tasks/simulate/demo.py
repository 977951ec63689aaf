"""The demo's simulated filings, which end with the last calendar year."""

from datetime import date
from pathlib import Path

import pandas as pd

from pulse990.schemas.geography import load_zip_locations
from pulse990.schemas.region import Region
from pulse990.tasks.simulate.formats import write_filings
from pulse990.tasks.simulate.organizations import simulate_filings

ORGANIZATION_COUNT = 500
_YEAR_COUNT = 9
# Fixed, so that a later year's demo extends the same histories.
_FIRST_SIMULATED_YEAR = 2017


def write_demo_filings(region: Region, output_directory: Path) -> None:
    zips = [
        code
        for code, (state, county) in load_zip_locations().items()
        if county in region.counties.get(state, [])
    ]
    current_year = date.today().year
    years = range(_FIRST_SIMULATED_YEAR, current_year)
    filings = simulate_filings(ORGANIZATION_COUNT, years, seed=990, zips=zips)
    filings["filed_at"] = filings.filed_at.clip(upper=pd.Timestamp(current_year, 1, 1))
    write_filings(filings[filings.year >= current_year - _YEAR_COUNT], output_directory, "xml")
