"""Edits `regions` in the settings file, and leaves every other line as the user wrote it.

It splices text at the parser's positions. A YAML round trip attaches the next key's comment to
the last list item, and so would put a new item under that comment.
"""

import json
import re

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from pulse990.schemas.errors import InputError
from pulse990.tasks.regions.registry import DEFAULT_REGION, normalize_region_name
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.settings import ensure_settings_file, load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths


def enable_region(workspace: WorkspacePaths, name: str) -> None:
    """Append `name` to the `regions` setting, which defaults to [DEFAULT_REGION]."""
    entries = load_settings(workspace).regions or [DEFAULT_REGION]
    if name not in (normalize_region_name(workspace, entry) for entry in entries):
        _write_regions(workspace, [*entries, name])


def disable_region(workspace: WorkspacePaths, name: str) -> bool:
    """Remove the region's entries, however they are spelled. Returns whether there were any."""
    entries = load_settings(workspace).regions
    remaining = [entry for entry in entries if normalize_region_name(workspace, entry) != name]
    if remaining != entries:
        _write_regions(workspace, remaining)
    return remaining != entries


def _write_regions(workspace: WorkspacePaths, entries: list[str]) -> None:
    ensure_settings_file(workspace)
    try:
        text = workspace.settings.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{workspace.settings} is not UTF-8 text. Save it again as UTF-8."
        ) from None
    write_text(workspace.settings, _replace_regions(text.removesuffix("\n") + "\n", entries))


def _replace_regions(text: str, entries: list[str]) -> str:
    flow_list = f"[{', '.join(map(_format_entry, entries))}]"
    root = YAML(typ="base", pure=True).compose(text)
    if not isinstance(root, MappingNode):
        return f"{text}regions: {flow_list}\n"
    pairs = [pair for pair in root.value if pair[0].value == "regions"]
    if not pairs and root.flow_style:
        index = root.start_mark.index + 1
        return f"{text[:index]}regions: {flow_list}, {text[index:]}"
    if not pairs:
        index, indent = root.end_mark.index, " " * root.start_mark.column
        return f"{text[:index]}{indent}regions: {flow_list}\n{text[index:]}"
    key, value = pairs[0]
    after_colon = text.index(":", key.end_mark.index) + 1
    if isinstance(value, SequenceNode) and not value.flow_style:
        text = _edit_block_list(text, value, entries)
    elif value.start_mark.index < value.end_mark.index:
        return text[: value.start_mark.index] + flow_list + text[value.end_mark.index :]
    if entries and value.value:
        return text
    return f"{text[:after_colon]} {flow_list}{text[after_colon:]}"


def _edit_block_list(text: str, sequence: SequenceNode, entries: list[str]) -> str:
    lines, existing = text.split("\n"), [item.value for item in sequence.value]
    indent, index = " " * sequence.start_mark.column, sequence.value[-1].end_mark.line + 1
    lines[index:index] = [
        f"{indent}- {_format_entry(entry)}" for entry in entries if entry not in existing
    ]
    for item in reversed(sequence.value):
        if item.value not in entries:
            del lines[item.start_mark.line : item.end_mark.line + 1]
    return "\n".join(lines)


def _format_entry(entry: str) -> str:
    return entry if re.fullmatch(r"\w[\w -]*", entry) else json.dumps(entry)
