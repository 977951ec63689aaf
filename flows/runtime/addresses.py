"""The URLs of a workspace's server, as `serve` last saved them."""

from pydantic import BaseModel

from pulse990.schemas.settings import Settings
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import WorkspacePaths

DEFAULT_PORT = 4200
REPORTS_PATH = "/reports"


class Addresses(BaseModel):
    # None if `serve` uses an external Prefect server.
    api: str | None = None
    needs_password: bool = False
    reports: str = f"http://127.0.0.1:{DEFAULT_PORT}{REPORTS_PATH}"

    @classmethod
    def load(cls, workspace: WorkspacePaths) -> Addresses:
        path = workspace.serve_addresses
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, workspace: WorkspacePaths) -> None:
        write_text(workspace.serve_addresses, self.model_dump_json())


def get_reports_url(workspace: WorkspacePaths, settings: Settings) -> str:
    return settings.reports_url or Addresses.load(workspace).reports
