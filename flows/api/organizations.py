"""Profiles, scores and portfolio reviews, with the checks and writes of their output files."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pulse990.flows.api.arguments import PathLike, convert_to_path, format_column_options
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.export.files import require_safe_output, require_table_suffix, write_table
from pulse990.tasks.score.lookup import load_profile
from pulse990.tasks.score.profile import Profile, build_profiles
from pulse990.tasks.score.scores import select_exported_columns
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.partitions import convert_to_arrow
from pulse990.tasks.storage.workspace import WorkspacePaths

if TYPE_CHECKING:
    from pulse990.tasks.score.portfolio import Portfolio
    from pulse990.tasks.score.scoring import ScoredFilings

type TableInput = PathLike | pd.DataFrame


def get_profile(workspace: WorkspacePaths, query: str, html_path: Path | None) -> Profile:
    _check_outputs(workspace, None, html_path)
    profile = load_profile(workspace, query)
    _write_html([profile], html_path)
    return profile


def score_filings(
    workspace: WorkspacePaths,
    filings: TableInput,
    columns: Mapping[str, str] | None,
    output_path: Path | None,
) -> pd.DataFrame:
    return _select_score_columns(_score(workspace, filings, columns, output_path, None).scores)


def profile_filings(
    workspace: WorkspacePaths,
    filings: TableInput,
    columns: Mapping[str, str] | None,
    output_path: Path | None,
    html_path: Path | None,
) -> list[Profile]:
    scored = _score(workspace, filings, columns, output_path, html_path)
    profiles = build_profiles(scored.results, scored.history, scored.scores, scored.forecasts)
    _write_html(profiles, html_path)
    return profiles


def review_portfolio(
    workspace: WorkspacePaths,
    grantees: TableInput,
    columns: Mapping[str, str],
    output_path: Path | None,
) -> Portfolio:
    from pulse990.tasks.export.portfolio import write_portfolio
    from pulse990.tasks.score import portfolio

    with _open_as_file(grantees) as path:
        _check_outputs(workspace, output_path, None, [path])
        result = portfolio.review_portfolio(workspace, path, columns)
    if output_path:
        write_portfolio(result, output_path)
    return result


def _score(
    workspace: WorkspacePaths,
    filings: TableInput,
    columns: Mapping[str, str] | None,
    output_path: Path | None,
    html_path: Path | None,
) -> ScoredFilings:
    from pulse990.tasks.readers.layout import parse_columns
    from pulse990.tasks.score.scoring import score_file

    with _open_as_file(filings) as path:
        _check_outputs(workspace, output_path, html_path, [path])
        scored = score_file(workspace, path, parse_columns(format_column_options(columns)))
    lines = {line for text in scored.scores.unused_lines if text for line in text.split(", ")}
    if lines:
        log.warning("The published model does not use these lines: %s.", ", ".join(sorted(lines)))
    if output_path:
        write_table(convert_to_arrow(_select_score_columns(scored.scores)), "scores", output_path)
    return scored


def _select_score_columns(scores: pd.DataFrame) -> pd.DataFrame:
    return select_exported_columns(scores).assign(unused_lines=scores.unused_lines)


def _check_outputs(
    workspace: WorkspacePaths,
    table_path: Path | None,
    html_path: Path | None,
    input_paths: Sequence[Path] = (),
) -> None:
    if table_path:
        require_table_suffix(table_path)
    for path in filter(None, [table_path, html_path]):
        require_safe_output(workspace, path, input_paths)
    if html_path and html_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {html_path}: the name must end in .html.")


def _write_html(profiles: list[Profile], path: Path | None) -> None:
    if path:
        from pulse990.tasks.report.profile import render_profiles

        write_text(path, render_profiles(profiles))


@contextmanager
def _open_as_file(table: TableInput) -> Iterator[Path]:
    """Yield a path to `table`, so that a DataFrame is read and validated exactly as a file is."""
    if not isinstance(table, pd.DataFrame):
        if not (path := convert_to_path(table)).exists():
            raise InputError(f"There is no file or directory at {path}.")
        yield path
        return
    frame = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
    frame = frame.astype({name: "str" for name in frame if frame[name].dtype == object})
    with tempfile.TemporaryDirectory() as directory:
        frame.to_parquet(path := Path(directory, "DataFrame.parquet"), index=False)
        yield path
