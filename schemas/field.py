"""How a field of a filing is declared. The declarations are in fields.py."""

from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal[
    "text",
    "ein",
    "zip",
    "state",
    "form",
    "flag",
    "date",
    "timestamp",
    "year",
    "leading_year",
    "count",
    "money",
]

# A thousand times the largest nonprofit, and still exact as a float.
MAX_AMOUNT = 10**14


@dataclass(frozen=True)
class Paths:
    """A field's location in the XML: from the 2013 schemas on, and before them.

    Each is an XPath from the header or the form; `|` joins the names of one era.
    """

    current: str
    legacy: str


@dataclass(frozen=True)
class Field:
    """One column of `filings`: its meaning, its location in each source and its checks."""

    name: str
    kind: Kind
    description: str
    form_line: str = ""
    header: Paths | None = None
    on_990: Paths | None = None
    on_ez: Paths | None = None
    # Its names in tables, best first. The field's own name always matches.
    columns: tuple[str, ...] = ()
    required: bool = False
    ez_may_omit: bool = False
    # Filers leave out lines that are zero, but an absent total or choice is simply unknown.
    absent_is_zero: bool = False
    # Lower values are valid but unusual: they are kept, and counted.
    warning_minimum: int | None = None
    # The field that this one is the second line of. Only the joined text is stored.
    continues: str | None = None
    # The field whose value a year earlier this one reports.
    prior_of: str | None = None

    def get_paths(self, form: str) -> Paths | None:
        """Return the field's paths in the body of a `990` or `990EZ`."""
        return self.on_990 if form == "990" else self.on_ez


def add_suffix(legacy: str, suffix: str = "Amt") -> Paths:
    """Return the paths of an element that only gained a suffix in 2013."""
    return Paths(legacy + suffix, legacy)


def select_eoy(current: str, legacy: str) -> Paths:
    """Return the paths of the end-of-year cell in a balance sheet row."""
    return Paths(
        "|".join(f"{row}/EOYAmt" for row in current.split("|")),
        "|".join(f"{row}/EOY" for row in legacy.split("|")),
    )


def pair_with_prior_year(
    field: Field, on_990: Paths, columns: tuple[str, ...] = ()
) -> tuple[Field, Field]:
    """Return a revenue or expense line, and the prior-year column beside it on a 990."""
    return field, Field(
        f"prior_{field.name}",
        "money",
        f"Last year's `{field.name}`, as this return reports it.",
        field.form_line.partition(";")[0],
        on_990=on_990,
        columns=columns,
        prior_of=field.name,
    )


def pair_with_opening_balance(field: Field, columns: tuple[str, ...] = ()) -> tuple[Field, Field]:
    """Return a closing balance, and the opening balance on the same line."""

    def opening(paths: Paths | None) -> Paths | None:
        return paths and Paths(*(era.replace("EOY", "BOY") for era in vars(paths).values()))

    return field, replace(
        field,
        name=f"prior_{field.name}",
        description=f"`{field.name}` at the start of the period.",
        on_990=opening(field.on_990),
        on_ez=opening(field.on_ez),
        columns=columns,
        required=False,
        ez_may_omit=False,
        absent_is_zero=False,
        warning_minimum=None,
        prior_of=field.name,
    )
