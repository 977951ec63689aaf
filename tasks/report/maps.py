"""The map by ZIP code, as inline SVG. All ZIP codes of its states form the background."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from markupsafe import Markup

from pulse990.schemas.geography import list_zip_codes
from pulse990.tasks.report.charts import draw_text, wrap_svg

_WIDTH, _HEIGHT = 600, 400
# ZIP codes within one grid cell share a mark, which bounds the size of the SVG.
_MARK_CELL_SIZE, _BACKGROUND_CELL_SIZE = 9, 4
_MIN_RADIUS, _MAX_RADIUS, _TOTAL_MARK_AREA = 2.5, 26, 20_000
_MIN_ZIP_COUNT = 3
_MAX_CITY_LABELS = 6
_COLOR_COUNT = 5
_NONCONTIGUOUS_STATES = ["AK", "HI", "PR", "GU", "VI", "AS", "MP"]


@dataclass(frozen=True)
class ZipMap:
    svg: Markup
    # The lower bound of each color, evenly spaced.
    color_bounds: list[float]
    unmapped_count: int


@cache
def _load_zip_codes() -> pd.DataFrame:
    table = (
        pd.DataFrame(list_zip_codes()).set_index("zip_code").astype({"lat": float, "long": float})
    )
    return table[(table.lat != 0) & (table.long != 0)]


def _locate_zip_codes(totals: pd.DataFrame) -> pd.DataFrame:
    """Add coordinates, and drop the outliers that would shrink the rest to a point."""
    zip_codes = _load_zip_codes().reindex(totals.index)
    located = pd.concat([totals, zip_codes], axis=1).dropna(subset="lat")
    contiguous = located[~located.state.isin(_NONCONTIGUOUS_STATES)]
    located = contiguous if 2 * len(contiguous) > len(located) else located
    for axis in ("lat", "long"):
        low, high = located[axis].quantile([0.05, 0.95])
        margin = max(0.6 * (high - low), 1)
        located = located[located[axis].between(low - margin, high + margin)]
    return located


def draw_zip_map(organizations: pd.DataFrame, outcome: str) -> ZipMap | None:
    """Return None for fewer than `_MIN_ZIP_COUNT` known ZIP codes."""
    totals = organizations.groupby("zip")[f"p_{outcome}"].agg(weight="size", expected_count="sum")
    if len(located := _locate_zip_codes(totals)) < _MIN_ZIP_COUNT:
        return None
    aspect = np.cos(np.radians(located.lat.mean()))
    scale = 0.86 * min(
        _WIDTH / max(np.ptp(located.long) * aspect, 0.4), _HEIGHT / max(np.ptp(located.lat), 0.3)
    )
    center = (located[["long", "lat"]].min() + located[["long", "lat"]].max()) / 2

    def project(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(
            x=_WIDTH / 2 + (table.long - center.long) * aspect * scale,
            y=_HEIGHT / 2 - (table.lat - center.lat) * scale,
        )

    located, zip_codes = project(located), _load_zip_codes()
    marks = located.groupby([located.x // _MARK_CELL_SIZE, located.y // _MARK_CELL_SIZE]).agg(
        {"x": "mean", "y": "mean", "weight": "sum", "expected_count": "sum"}
    )
    marks = marks.sort_values("weight", ascending=False)
    step = 0.05 if outcome == "distressed" else 0.15
    colors = (marks.expected_count / marks.weight // step).clip(upper=_COLOR_COUNT - 1)
    scaled_weights = marks.weight / marks.weight.max()
    max_radius = min(_MAX_RADIUS, np.sqrt(_TOTAL_MARK_AREA / np.pi / scaled_weights.sum()))
    radii = (max_radius * np.sqrt(scaled_weights)).clip(lower=_MIN_RADIUS)
    circles = "".join(
        f'<circle class="shade-{color:.0f}" cx="{x:.0f}" cy="{y:.0f}" r="{radius:.1f}"/>'
        for color, x, y, radius in zip(colors, marks.x, marks.y, radii, strict=True)
    )
    background = _draw_background(project(zip_codes[zip_codes.state.isin(located.state.unique())]))
    elements = [background, Markup(circles), *_draw_city_labels(located)]
    return ZipMap(
        wrap_svg(elements, _WIDTH, _HEIGHT, "Map of the mean chance by ZIP code"),
        [step * index for index in range(_COLOR_COUNT)],
        len(organizations) - located.weight.sum(),
    )


def _draw_background(zip_codes: pd.DataFrame) -> Markup:
    is_visible = zip_codes.x.between(0, _WIDTH) & zip_codes.y.between(0, _HEIGHT)
    cells = (zip_codes.loc[is_visible, ["x", "y"]] / _BACKGROUND_CELL_SIZE).round().astype(int)
    points = (cells.drop_duplicates() * _BACKGROUND_CELL_SIZE).to_numpy().tolist()
    return Markup('<path class="land" d="{}"/>').format("".join(f"M{x} {y}h0" for x, y in points))


def _draw_city_labels(located: pd.DataFrame) -> list[Markup]:
    cities = located.groupby(["city", "state"]).agg({"weight": "sum", "x": "median", "y": "median"})
    positions: dict[str, tuple[float, float]] = {}
    for (city, _), _, x, y in cities.nlargest(30, "weight").itertuples():
        is_clear = all(
            abs(x - other_x) > 130 or abs(y - other_y) > 34
            for other_x, other_y in positions.values()
        )
        if is_clear and len(positions) < _MAX_CITY_LABELS:
            positions[city] = (x, y)
    return [
        draw_text(city, np.clip(x, 5 * len(city), _WIDTH - 5 * len(city)), y - 11, "city")
        for city, (x, y) in positions.items()
    ]
