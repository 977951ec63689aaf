"""The artifacts that a run shows in the Prefect UI."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from pulse990.schemas.outcomes import OUTCOMES
from pulse990.schemas.parameters import Training
from pulse990.tasks.compare.leaderboard_rows import HEADER, format_caption, load_leaderboard
from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.report.summary import Summary
from pulse990.tasks.runs import measurements
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import BRIEF, REPORT


def escape_markdown(value: object) -> str:
    """Return `value` escaped so that Markdown renders it literally."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(str(value).split()))


@dataclass(frozen=True)
class ArtifactLabel:
    """Marks a run's artifacts, so that unprefixed keys always hold the published results."""

    key_prefix: str = ""
    heading: str = ""

    @classmethod
    def for_experiment(cls, training: Training, is_published: bool) -> ArtifactLabel:
        heading = (
            f"An experiment with model {training.model}, horizon {training.horizon}, rebalancing "
            f"{training.rebalance} and seed {training.seed}"
        )
        if is_published:
            return cls(heading=f"{heading}, published on request.")
        return cls(f"experiment-{training.model}-", f"{heading}, not published.")

    def format_key(self, key: str) -> str:
        return re.sub(r"[^a-z0-9]", "-", (self.key_prefix + key).lower())

    def format_description(self, description: str) -> str:
        return f"{description}. {_escape_markup(self.heading)}" if self.heading else description

    def create_markdown(self, paragraphs: Sequence[str], key: str, description: str) -> None:
        heading = [f"**{_escape_markup(self.heading)}**"] if self.heading else []
        create_markdown_artifact(
            "\n\n".join([*heading, *paragraphs]),
            self.format_key(key),
            self.format_description(description),
        )


NO_LABEL = ArtifactLabel()
UNPUBLISHED_LABEL = ArtifactLabel("unpublished-", "Not published: the model failed its check.")


def _escape_markup(text: str) -> str:
    """Like `escape_markdown`, but keep the punctuation that has no meaning within a line."""
    return re.sub(r"\\([,-]|\.(?= |$))", r"\1", escape_markdown(text))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        header,
        ["---"] * len(header),
        *([escape_markdown(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_report_url(reports_url: str, directory: Path, page: str = REPORT) -> str:
    return f"{reports_url.rstrip('/')}/{quote(directory.parent.name)}/{directory.name}/{page}"


def show_check_results(catalog: Catalog, label: ArtifactLabel) -> None:
    lake = catalog.total
    rows = [
        (result.check, f"{result.row_count:,}", "set aside" if result.rejects else "kept")
        for result in lake.check_results
        if result.row_count
    ]
    paragraphs = [
        f"The lake holds {lake.describe()}.",
        *(
            f"**Left out:** {escape_markdown(record.rejection_reason)}"
            for record in catalog.sources.values()
            if record.rejection_reason
        ),
        format_table(["Finding", "Filings", "Action"], rows)
        if rows
        else "No check found anything.",
    ]
    label.create_markdown(paragraphs, "validation-findings", "What validation found")


def show_measurements(stages: Sequence[measurements.StageMeasurement]) -> None:
    if stages:
        table = format_table(measurements.HEADER, (stage.format_cells() for stage in stages))
        NO_LABEL.create_markdown([table], "stages", "Each stage's time, peak memory and rows")


def show_metrics(evaluation: Evaluation, label: ArtifactLabel) -> None:
    header = [
        "Outcome",
        "Forecasts",
        "Rate",
        "AUC",
        "95% interval",
        "Average precision",
        "Brier skill",
    ]
    rows = [
        (
            OUTCOMES[name].measured_label,
            f"{result.rows:,}",
            f"{result.rate:.0%}",
            f"{result.model.auc.value:.3f}",
            f"{result.model.auc.low:.3f} to {result.model.auc.high:.3f}",
            f"{result.model.average_precision:.3f}",
            f"{result.model.brier_skill:.3f}",
            f"{result.persistence.auc.value:.3f} / {result.persistence.brier_skill:.3f}",
        )
        for name, result in evaluation.outcomes.items()
    ]
    table = format_table([*header, "Persistence's AUC / skill"], rows)
    label.create_markdown(
        [f"Held-out forecasts, split by {evaluation.split}.", table], "metrics", "The backtest"
    )


def show_leaderboard(directory: Path) -> None:
    paragraphs = [
        f"**{escape_markdown(format_caption(rows))}**\n\n"
        + format_table(HEADER, (row.format_cells() for row in rows))
        for rows in load_leaderboard(directory).values()
    ]
    NO_LABEL.create_markdown(paragraphs, "leaderboard", "Models on the same folds")


def show_region(directory: Path, reports_url: str, label: ArtifactLabel) -> None:
    summary, link = Summary.load(directory), format_report_url(reports_url, directory)
    brief_link = format_report_url(reports_url, directory, BRIEF)
    key, title = directory.parent.name, escape_markdown(summary.title)
    rows = [
        (
            f"{entry.name or 'Name unknown'} ({', '.join(filter(None, [entry.city, entry.ein]))})",
            f"{entry.p_distressed:.0%}",
            f"{entry.p_deficit:.0%}",
            entry.reasons.partition(" (")[0],
        )
        for entry in summary.top_of_watchlist
    ]
    paragraphs = [
        *(
            f"**{escape_markdown(heading)}** {escape_markdown(text)}"
            for heading, text in summary.cautions
        ),
        f"The first {len(rows)} of {summary.watchlist:,} listed. [Open the report]({link}) or "
        f"[the two-page brief]({brief_link})",
        format_table(["Organization", "Distress", "Deficit", "Main reason"], rows),
    ]
    label.create_markdown(paragraphs, f"watchlist-{key}", f"Watchlist: {title}")
    track_record = [*map(escape_markdown, summary.track_record)]
    label.create_markdown(track_record, f"track-record-{key}", f"Track record: {title}")
    create_link_artifact(
        link,
        "Open the report",
        label.format_key(f"report-{key}"),
        label.format_description(f"Report: {title}"),
    )
    create_link_artifact(
        brief_link,
        "Open the two-page brief",
        label.format_key(f"brief-{key}"),
        label.format_description(f"Brief: {title}"),
    )


def show_night_summary(lines: Sequence[str]) -> None:
    NO_LABEL.create_markdown([*map(_escape_markup, lines)], "nightly-summary", "What changed")
