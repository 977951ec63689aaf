"""Writes the tables of dictionary.md from the declarations: python docs/write_dictionary.py"""

from collections.abc import Iterable
from pathlib import Path

from pulse990.schemas.columns import SCORES
from pulse990.schemas.features import OPTIONAL_FEATURES, RATIOS, TRENDS, Feature
from pulse990.schemas.fields import FIELDS
from pulse990.schemas.outcomes import OUTCOMES
from pulse990.schemas.parts import PART_FIELDS
from pulse990.schemas.recipe import Recipe

PAGE = Path(__file__).with_name("dictionary.md")
MARKER = "<!-- write_dictionary.py writes everything below. -->\n"


def render_section(title: str, header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def render_features(title: str, features: Iterable[Feature]) -> str:
    rows = ((f"`{feature.name}`", feature.topic, feature.description) for feature in features)
    return render_section(title, ["Column", "Topic", "Meaning"], rows)


def render_page() -> str:
    fields = (
        (f"`{f.name}`", f.kind, f.description, f.form_line, ", ".join(f.columns))
        for f in (FIELDS | PART_FIELDS).values()
        if not f.continues
    )
    scores = ((f"`{name}`", column.description) for name, column in SCORES.items())
    outcomes = ((f"`{name}`", outcome.description) for name, outcome in OUTCOMES.items())
    keys = (
        (f"`{name}`", f"`{field.default}`" if field.default else "", field.description or "")
        for name, field in Recipe.model_fields.items()
    )
    return "".join(
        [
            PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER,
            render_section("Scores", ["Column", "Meaning"], scores),
            render_section("Outcomes", ["Outcome", "True when, in the forecast year"], outcomes),
            render_section(
                "Filings", ["Column", "Kind", "Meaning", "Line", "Other headings"], fields
            ),
            render_features("Ratios in the panel", RATIOS),
            render_features("Further inputs of the model", TRENDS),
            render_features("Inputs that a recipe can add", OPTIONAL_FEATURES.values()),
            render_section("Keys of a recipe", ["Key", "Default", "Meaning"], keys),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
