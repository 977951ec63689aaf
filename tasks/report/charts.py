"""The report's charts, as inline SVG whose colors come from the page's style sheet."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from pulse990.tasks.evaluate.results import OutcomeResult
from pulse990.tasks.report.formats import format_percent

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 306, 26, 216
_BAR_CHART_WIDTH, _BAR_BASELINE, _MAX_BAR_HEIGHT, _MAX_BAR_PITCH = 400, 130, 112, 90


class Axis(NamedTuple):
    label: str
    ticks: Sequence[float]
    tick_format: str = "{:.0%}"

    def scale(self, value: float, start: float, end: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + (end - start) * share, 1)


class Line(NamedTuple):
    # A CSS class: `model`, `baseline` or `reference`. They differ in dash as well as in color.
    style: str
    label: str
    x_values: Iterable[float]
    y_values: Iterable[float]


def wrap_svg(elements: Iterable[Markup], width: float, height: float, label: str) -> Markup:
    return Markup(
        '<svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>'
    ).format(width, height, label, Markup().join(elements))


def draw_text(text: object, x: float, y: float, css_class: str = "") -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" class="{}">{}</text>').format(x, y, css_class, text)


def draw_deficit_path(path: pd.DataFrame) -> Markup:
    """Draw one labeled bar for each row of `compute_deficit_path`."""
    pitch = min(_BAR_CHART_WIDTH / len(path), _MAX_BAR_PITCH)
    left, top_share = (_BAR_CHART_WIDTH - pitch * len(path)) / 2, max(path.share.max(), 0.4)
    elements, descriptions = [], []
    for index, (year, share, kind) in enumerate(path.itertuples()):
        x, height = left + pitch * (index + 0.5), _MAX_BAR_HEIGHT * share / top_share
        elements += [
            Markup(
                '<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="2"/>'
            ).format(kind, x - 0.38 * pitch, _BAR_BASELINE - height, 0.76 * pitch, height),
            draw_text(format_percent(share), x, _BAR_BASELINE - height - 5, "value"),
            draw_text(year, x, _BAR_BASELINE + 15),
        ]
        descriptions.append(f"{year}: {format_percent(share)} ({kind})")
    elements.append(Markup(f'<path class="axis" d="M0 {_BAR_BASELINE}H{_BAR_CHART_WIDTH}"/>'))
    return wrap_svg(elements, _BAR_CHART_WIDTH, _BAR_BASELINE + 20, "; ".join(descriptions))


def draw_roc_curves(result: OutcomeResult) -> Markup:
    lines = [
        Line(style, label, [0, *np.linspace(0, 1, len(metrics.roc))], [0, *metrics.roc])
        for style, label, metrics in (
            ("model", "Model", result.model),
            ("baseline", "Persistence", result.persistence),
        )
    ]
    return _draw_lines(
        _create_share_axis("False positive rate"),
        _create_share_axis("True positive rate"),
        [*lines, Line("reference", "Chance", [0, 1], [0, 1])],
    )


def draw_precision_curves(result: OutcomeResult) -> Markup:
    recalls = np.linspace(0, 1, len(result.model.precision) + 1)[1:]
    lines = [
        Line("model", "Model", recalls, result.model.precision),
        Line("baseline", "Persistence", recalls, result.persistence.precision),
        Line("reference", "Chance", [0, 1], [result.rate] * 2),
    ]
    return _draw_lines(_create_share_axis("Recall"), _create_share_axis("Precision"), lines)


def draw_calibration_curve(result: OutcomeResult) -> Markup:
    forecast = [decile.forecast for decile in result.model.calibration]
    actual = [decile.actual for decile in result.model.calibration]
    limit = next(limit for limit in (0.2, 0.4, 0.6, 0.8, 1) if limit >= max(*forecast, *actual))
    return _draw_lines(
        _create_share_axis("Forecast chance", limit),
        _create_share_axis("How often it happened", limit),
        [
            Line("model", "Model", forecast, actual),
            Line("reference", "Exact", [0, limit], [0, limit]),
        ],
    )


def draw_loss_curves(loss_history: list[tuple[float, float]]) -> Markup:
    epochs, losses = range(1, len(loss_history) + 1), np.array(loss_history)
    epoch_step = -(-len(epochs) // 4)
    loss_ticks = np.linspace(losses.min() - 0.005, losses.max() + 0.005, 5).tolist()
    return _draw_lines(
        Axis("Epoch", range(0, 5 * epoch_step, epoch_step), "{}"),
        Axis("Cross-entropy", loss_ticks, "{:.3f}"),
        [
            Line("model", "Validation", epochs, losses[:, 1]),
            Line("baseline", "Training", epochs, losses[:, 0]),
        ],
    )


def _create_share_axis(label: str, limit: float = 1) -> Axis:
    return Axis(label, np.linspace(0, limit, 5).tolist())


def _draw_lines(x_axis: Axis, y_axis: Axis, lines: list[Line]) -> Markup:
    elements = [
        draw_text(x_axis.label, (_LEFT + _RIGHT) / 2, _BOTTOM + 32),
        Markup('<g transform="rotate(-90)">{}</g>').format(
            draw_text(y_axis.label, -(_TOP + _BOTTOM) / 2, 11)
        ),
    ]
    for tick in x_axis.ticks:
        x = x_axis.scale(tick, _LEFT, _RIGHT)
        elements.append(draw_text(x_axis.tick_format.format(tick), x, _BOTTOM + 15))
    for tick in y_axis.ticks:
        y = y_axis.scale(tick, _BOTTOM, _TOP)
        elements.append(Markup(f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>'))
        elements.append(draw_text(y_axis.tick_format.format(tick), _LEFT - 5, y + 4, "end"))
    legend_x = _LEFT
    for line in lines:
        points = " ".join(
            f"{x_axis.scale(x, _LEFT, _RIGHT)},{y_axis.scale(y, _BOTTOM, _TOP)}"
            for x, y in zip(line.x_values, line.y_values, strict=True)
        )
        elements += [
            Markup(f'<path class="line {line.style}" d="M{points}M{legend_x} 8h16"/>'),
            draw_text(line.label, legend_x + 20, 12, "start"),
        ]
        legend_x += 34 + 6 * len(line.label)
    return wrap_svg(elements, 324, _BOTTOM + 38, f"{y_axis.label} by {x_axis.label.lower()}")
