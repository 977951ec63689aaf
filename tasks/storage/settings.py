"""Reads and creates a workspace's settings file."""

import json

from pydantic import BaseModel

from pulse990.schemas.errors import InputError
from pulse990.schemas.settings import Settings
from pulse990.schemas.yaml_files import load_yaml
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import WorkspacePaths


class _NotificationSettings(BaseModel):
    notification_block: str | None = None


def load_settings(workspace: WorkspacePaths) -> Settings:
    return load_yaml(workspace.settings, Settings) if workspace.settings.exists() else Settings()


def get_notification_block(workspace: WorkspacePaths) -> str | None:
    """Return the block's name even if other settings are invalid, so that error can be sent."""
    try:
        return load_yaml(workspace.settings, _NotificationSettings).notification_block
    except InputError, FileNotFoundError:
        return None


def ensure_settings_file(workspace: WorkspacePaths) -> None:
    """Write every setting with its default and description, unless the file exists."""
    if workspace.settings.exists():
        return
    fields = sorted(
        Settings.model_fields.items(), key=lambda item: item[0] in Settings().training.model_dump()
    )
    entries = (
        f"# {field.description}\n{name}: {json.dumps(field.default)}\n" for name, field in fields
    )
    write_text(workspace.settings, "\n".join(entries))
