"""Derives the release year of an SOI extract from its file name."""

import re
from pathlib import PurePath

# 22eoextract990.csv, 15eofinextractEZ.dat and py14_990.dat.
_EXTRACT_NAME = re.compile(r"(?<!\d)(\d\d)eo(?:fin)?extract|\bpy(\d\d)_(?:990|ez)", re.IGNORECASE)


def parse_release_year(source: str) -> int | None:
    """Return the year in the base name of `source`, which may be `archive!member`."""
    for location in reversed(source.split("!")):
        if match := _EXTRACT_NAME.search(PurePath(location).name):
            return 2000 + int(match[1] or match[2])
    return None
