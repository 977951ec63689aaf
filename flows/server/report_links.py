"""Points the report links in earlier runs' artifacts at the address that serves them now."""

import re
from itertools import count
from urllib.parse import unquote

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.client.schemas.sorting import ArtifactSort

from pulse990.flows.runtime.artifacts import format_report_url
from pulse990.tasks.storage.workspace import BRIEF, REPORT, WorkspacePaths

_PAGE_SIZE = 200
_LINK_TARGET = re.compile(
    rf"(?<=\]\()[^\s()]*/([\w%-]+)/(\w+)/({re.escape(REPORT)}|{re.escape(BRIEF)})(?=\))"
)


async def update_report_links(workspace: WorkspacePaths, reports_url: str) -> None:
    def replace_link(match: re.Match[str]) -> str:
        directory = workspace.get_region_directory(unquote(match[1])) / match[2]
        # A shared Prefect server also holds the artifacts of other workspaces.
        return (
            format_report_url(reports_url, directory, match[3]) if directory.is_dir() else match[0]
        )

    async with get_client() as client:
        for offset in count(0, _PAGE_SIZE):
            artifacts = await client.read_artifacts(
                artifact_filter=ArtifactFilter(key=ArtifactFilterKey(exists_=True)),
                sort=ArtifactSort.ID_DESC,
                limit=_PAGE_SIZE,
                offset=offset,
            )
            for artifact in artifacts:
                if isinstance(artifact.data, str):
                    data = _LINK_TARGET.sub(replace_link, artifact.data)
                    if data != artifact.data:
                        await client.update_artifact(artifact.id, ArtifactUpdate(data=data))
            if len(artifacts) < _PAGE_SIZE:
                return
