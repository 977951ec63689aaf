"""A shift in one input's distribution."""

from pydantic import BaseModel


class Drift(BaseModel):
    input: str
    # The population stability index.
    index: float
    median_before: float
    median_after: float
