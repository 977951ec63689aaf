"""Draws amounts by year, with the forecast range as a fan, in inline SVG that needs no script.

Colors are the CSS variables --accent, --warm, --soft and --line, so a page can theme the chart.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from pulse990.tasks.report.formats import format_dollars

_WIDTH, _HEIGHT = 360, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 346, 24, 150
_SERIES_COLORS = ("var(--accent, #17557f)", "var(--warm, #b45309)")
_TEXT_COLOR, _GRID_COLOR = "var(--soft, #56616a)", "var(--line, #dde2e6)"
_MAX_YEAR_LABELS = 7


class ForecastRange(NamedTuple):
    year: int
    low: float
    median: float
    high: float


def draw_fan_chart(
    title: str,
    series: Mapping[str, Mapping[int, float]],
    ranges: Sequence[ForecastRange] = (),
    current_year: int | None = None,
) -> Markup:
    """`series` holds one or two amounts by year. `ranges` continue the first of them."""
    years = sorted(
        {year for amounts in series.values() for year in amounts} | {r.year for r in ranges}
    )
    values = [value for amounts in series.values() for value in amounts.values()]
    ticks = _choose_ticks([0, *values, *(bound for r in ranges for bound in (r.low, r.high))])

    def scale_x(year: float) -> float:
        share = (year - years[0]) / (years[-1] - years[0]) if len(years) > 1 else 0.5
        return round(_LEFT + 8 + (_RIGHT - _LEFT - 8) * share, 1)

    def scale_y(amount: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (amount - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    def format_points(points: Iterable[tuple[int, float]]) -> str:
        return " ".join(f"{scale_x(year)},{scale_y(amount)}" for year, amount in points)

    elements = [_create_element("title", title)]
    for tick in ticks:
        color = _GRID_COLOR if tick else _TEXT_COLOR
        elements.append(
            _create_element("path", d=f"M{_LEFT} {scale_y(tick)}H{_RIGHT + 6}", stroke=color)
        )
        elements.append(_create_label(format_dollars(tick), _LEFT - 4, scale_y(tick) + 3.5, "end"))
    step = math.ceil((years[-1] - years[0] + 1) / _MAX_YEAR_LABELS)
    for year in range(years[-1], years[0] - 1, -step):
        elements.append(_create_label(year, scale_x(year), _BOTTOM + 14, "middle"))
    if current_year and years[0] < current_year <= years[-1]:
        line = f"M{scale_x(current_year)} {_TOP - 4}V{_BOTTOM}"
        elements.append(_create_element("path", d=line, stroke=_TEXT_COLOR, stroke_dasharray="1 3"))
        elements.append(_create_label("now", scale_x(current_year), _TOP - 7, "middle"))

    if ranges:
        origin = max(
            item for item in next(iter(series.values())).items() if item[0] <= ranges[0].year
        )
        outline = [
            origin,
            *((r.year, r.high) for r in ranges),
            *((r.year, r.low) for r in reversed(ranges)),
        ]
        medians = format_points([origin, *((r.year, r.median) for r in ranges)])
        color = _SERIES_COLORS[0]
        elements.append(
            _create_element("polygon", points=format_points(outline), fill=color, fill_opacity=0.18)
        )
        elements.append(
            _create_element(
                "polyline", points=medians, stroke=color, stroke_width=1.5, stroke_dasharray="4 3"
            )
        )
    for index, (label, amounts) in enumerate(series.items()):
        # The second series is thinner and has hollow markers, so that it prints in gray too.
        color = _SERIES_COLORS[index]
        points = format_points(sorted(amounts.items()))
        elements.append(
            _create_element("polyline", points=points, stroke=color, stroke_width=1 if index else 2)
        )
        marker = {"r": 2.3, "stroke": color, "fill": "none" if index else color}
        for year, amount in amounts.items():
            tooltip = _create_element("title", f"{label}, {year}: {format_dollars(amount)}")
            elements.append(
                _create_element("circle", tooltip, cx=scale_x(year), cy=scale_y(amount), **marker)
            )
    elements += _draw_legend(list(series), bool(ranges))
    return _create_element(
        "svg",
        Markup().join(elements),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        fill="none",
        font_size=10,
    )


def _draw_legend(labels: list[str], has_ranges: bool) -> Iterator[Markup]:
    x = _LEFT
    for index, label in enumerate(labels):
        color = _SERIES_COLORS[index]
        yield _create_element(
            "circle", cx=x + 3, cy=6, r=3, stroke=color, fill="none" if index else color
        )
        yield _create_label(label, x + 10, 9.5, "start")
        x += 22 + 6 * len(label)
    if has_ranges:
        yield _create_element(
            "rect", x=x, y=2, width=12, height=8, fill=_SERIES_COLORS[0], fill_opacity=0.18
        )
        yield _create_label("80% range", x + 16, 9.5, "start")


def _choose_ticks(values: Sequence[float]) -> list[float]:
    """Return at most six round amounts that span `values`."""
    low, high = min(values), max(*values, min(values) + 10)
    magnitude = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(magnitude * m for m in (1, 2, 2.5, 5, 10) if 4 * magnitude * m >= high - low)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _create_label(text: object, x: float, y: float, anchor: str) -> Markup:
    return _create_element("text", text, x=x, y=round(y, 1), text_anchor=anchor, fill=_TEXT_COLOR)


def _create_element(tag: str, content: object = "", **attributes: object) -> Markup:
    pairs = "".join(
        f' {name.replace("_", "-")}="{escape(value)}"' for name, value in attributes.items()
    )
    return Markup(f"<{tag}{pairs}>{escape(content)}</{tag}>")
