"""The names of remote sources: `irs` and its parts, `nccs`, URLs and S3 prefixes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.tasks.storage.outputs import compute_fingerprint

COLLECTIONS = ("irs", "irs-extracts", "irs-bmf", "irs-revocations", "irs-efile", "nccs")


@dataclass(frozen=True)
class Collection:
    name: str
    # The IRS's years of release, or NCCS's tax years. None selects the default.
    years: frozenset[int] | None = None

    @classmethod
    def parse(cls, text: str) -> Collection | None:
        """Parse `irs`, or `irs:2019,2021-2023`."""
        name, _, spans = text.strip().lower().partition(":")
        if name not in COLLECTIONS:
            return None
        return cls(name, _parse_years(spans) if spans else None)

    def includes_year(self, year: int) -> bool:
        return self.years is None or year in self.years


def _parse_years(text: str) -> frozenset[int]:
    years: set[int] = set()
    for span in text.split(","):
        match = re.fullmatch(r"\s*(20\d\d)\s*(?:[-–]\s*(20\d\d)\s*)?", span)
        if not match or (match[2] or match[1]) < match[1]:
            raise InputError(f"{text!r} is not a year or years, such as 2019 or 2019,2021-2023.")
        years.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(years)


def is_remote(name: str) -> bool:
    if "://" in name and not name.lower().startswith(("http://", "https://", "s3://")):
        raise InputError(f"Cannot fetch {redact_url(name)}: use http, https or s3.")
    if "://" in name or Collection.parse(name):
        return True
    if re.fullmatch(r"(irs|nccs)[-_]\w+", name) and not Path(name).exists():
        raise InputError(f"There is no source named {name!r}.{suggest_closest(name, COLLECTIONS)}")
    return False


def append_years(names: Sequence[str], years: str | None) -> list[str]:
    if years and not any(map(Collection.parse, names)):
        raise InputError(f"--years narrows a named source: {', '.join(COLLECTIONS)}.")
    return [
        f"{collection.name}:{years}" if years and (collection := Collection.parse(name)) else name
        for name in names
    ]


def redact_url(name: str) -> str:
    """Return a URL with no password, and with a digest in place of a query that may be signed."""
    if "://" not in name or name.startswith("s3://"):
        return name
    parts = urlsplit(name)
    query = f"#{compute_fingerprint(parts.query)[:8]}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query}"
