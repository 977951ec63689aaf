"""Writes the page that lists the published regions."""

from pulse990.tasks.report.summary import Summary
from pulse990.tasks.runs.record import get_published_directory, load_published_run_ids
from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import BRIEF, WorkspacePaths


def write_index(workspace: WorkspacePaths) -> None:
    from pulse990.tasks.report.page import render

    reports = [
        {
            "summary": Summary.load(directory),
            "path": directory.relative_to(workspace.results).as_posix(),
            # Storage format 1 has none.
            "has_brief": (directory / BRIEF).exists(),
        }
        for region in load_published_run_ids(workspace)
        if (directory := get_published_directory(workspace, region))
        and not find_corrupt_file(directory)
    ]
    write_text(workspace.index, render("index.html", reports=reports))
