"""The flows' parameters as the Prefect UI's run form shows them."""

from typing import Annotated

from pydantic import Field

from pulse990.tasks.compare.candidates import Sweep
from pulse990.tasks.sources.names import COLLECTIONS

_NonEmptyText = Annotated[str, Field(min_length=1)]
_SOURCES_DESCRIPTION = (
    "A file or directory on the machine that runs the flow, a URL, an s3:// prefix, or one of "
    f"{', '.join(COLLECTIONS)}, optionally with years: irs:2021-2023."
)

Regions = Annotated[
    list[_NonEmptyText],
    Field(
        title="Regions", description="The regions to score and report. With none, all of the US."
    ),
]
Sources = Annotated[
    list[_NonEmptyText],
    Field(
        title="Sources",
        description=f"{_SOURCES_DESCRIPTION} With none, only what the lake holds is used.",
    ),
]
RequiredSources = Annotated[
    list[_NonEmptyText], Field(title="Sources", description=_SOURCES_DESCRIPTION, min_length=1)
]
Columns = Annotated[
    list[_NonEmptyText],
    Field(description="For tables with custom headings, each as in revenue=Total Rev."),
]
OneRegion = Annotated[
    _NonEmptyText, Field(description="The region whose held-out forecasts are evaluated.")
]
Candidates = Annotated[
    list[_NonEmptyText],
    Field(description="Models and baselines to run beside the default; else all."),
]
Sweeps = Annotated[list[Sweep], Field(description="Ways to vary the first model, or the default.")]
Publish = Annotated[
    bool,
    Field(
        title="Publish",
        description="Replace the published results with this run's.",
    ),
]
Retrain = Annotated[
    bool,
    Field(title="Retrain", description="Train on the current filings, even if that is not due."),
]
