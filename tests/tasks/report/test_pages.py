import subprocess
import sys

import pytest

from pulse990.schemas.region import Region
from pulse990.tasks.report.titles import format_region_title


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"title": "Inland NW", "states": ["WA"]}, "Inland NW"),
        ({"counties": {"WA": ["Spokane"]}}, "Spokane County, Washington"),
        ({"states": ["WA", "OR", "ID"]}, "Washington, Oregon and Idaho"),
        ({"counties": {"WA": ["Spokane"]}, "sectors": ["A"]}, "Our Area"),
        ({"eins": ["001234567"]}, "Our Area"),
    ],
)
def test_title_names_the_geography_only_if_it_defines_the_region(definition, expected):
    region = Region(**{"title": "our-area"} | definition)
    assert format_region_title("our-area", region) == expected


def test_rendering_the_index_does_not_import_pandas():
    code = (
        "import sys; from pulse990.tasks.report.page import render;"
        "render('index.html', reports=[]); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
