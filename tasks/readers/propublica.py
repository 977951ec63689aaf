"""Reads an organization's response from ProPublica's Nonprofit Explorer API."""

import json

from pulse990.tasks.readers.grid import Sheet, build_sheet
from pulse990.tasks.readers.layout import HeaderMatcher, HeaderNotFoundError

_ORGANIZATION_KEYS = ("ein", "name", "city", "state", "zipcode", "ntee_code", "subsection_code")


def read_propublica(source: str, content: bytes, matcher: HeaderMatcher) -> Sheet:
    """Return one row per entry of `filings_with_data`, from one response or a list of them."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise HeaderNotFoundError(f"Cannot read {source} as JSON: {error}.") from None
    records = []
    for response in document if isinstance(document, list) else [document]:
        match response:
            case {"organization": dict(organization), "filings_with_data": list(filings)} if all(
                isinstance(filing, dict) for filing in filings
            ):
                details = {key: organization.get(key) for key in _ORGANIZATION_KEYS}
                records += [details | filing for filing in filings]
            case _:
                raise HeaderNotFoundError(
                    f"Cannot read {source}: a JSON source must be a ProPublica response, with the "
                    "keys organization and filings_with_data. Save other data as CSV."
                )
    if not records:
        raise HeaderNotFoundError(f"Cannot read {source}: its filings_with_data is empty.")
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = ([record.get(key) for key in header] for record in records)
    return build_sheet(source, matcher.recognize(source, header), enumerate(rows, start=1))
