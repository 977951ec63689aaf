"""The fields of the directory: names, addresses and details, from lists without amounts.

They are never model inputs. The IRS drops failed organizations from its lists, so even
whether a value is present would leak the future to a model.
"""

from typing import Literal

from pulse990.schemas.field import Field
from pulse990.schemas.fields import FIELDS
from pulse990.schemas.parts import PART_FIELDS

# In ascending priority.
Origin = Literal["revocations", "former master file", "master file", "list"]

_AS_IN_FILINGS = ("ein", "name", "city", "state", "zip", "county", "ntee", "subsection")
_DIRECTORY_ONLY = (
    Field(
        "ruling_year",
        "leading_year",
        "Year in which the IRS granted exemption.",
        columns=("RULING", "ruling_date", "ORG_RULING_YEAR"),
    ),
    Field("revoked_on", "date", "When exemption was revoked.", columns=("revocation date",)),
    Field("reinstated_on", "date", "When it was restored.", columns=("reinstatement date",)),
)

DIRECTORY_FIELDS = {name: FIELDS[name] for name in _AS_IN_FILINGS} | {
    f.name: f for f in _DIRECTORY_ONLY
}
ALL_FIELDS = FIELDS | DIRECTORY_FIELDS | PART_FIELDS
