"""The Prefect task that lists a remote source's files."""

from pulse990.tasks.execution.decorator import define_task
from pulse990.tasks.sources.discovery import find_remotes
from pulse990.tasks.sources.remote import Remote
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_task("find {label}")
def find_remote(workspace: WorkspacePaths, name: str, label: str) -> list[Remote]:
    return find_remotes(workspace, name)
