"""Loads and saves region definitions: the built-in files, the states, and the home's files."""

import io
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ruamel.yaml import YAML

from pulse990 import deployments
from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.region import Region
from pulse990.schemas.states import STATES
from pulse990.schemas.yaml_files import load_yaml, read_yaml
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import WorkspacePaths

DEFAULT_REGION = "us"

_BUILT_IN_DIRECTORY = Path(deployments.__file__).with_name("regions")
_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def _slugify(text: str) -> str:
    return "-".join(text.lower().split())


_STATE_BY_NAME = {_slugify(name): code for code, name in STATES.items()} | {
    code.lower(): code for code in STATES
}


def _list_region_files(directory: Path) -> dict[str, Path]:
    files = (
        path for path in sorted(directory.glob("*")) if path.suffix.lower() in (".yaml", ".yml")
    )
    return {
        _slugify(path.stem): path for path in files if _NAME_PATTERN.fullmatch(_slugify(path.stem))
    }


def list_region_names(workspace: WorkspacePaths) -> list[str]:
    """Return the home's own regions, then the built-in ones, then the states."""
    states = sorted(code.lower() for code in STATES)
    return list(
        dict.fromkeys(
            [
                *_list_region_files(workspace.regions),
                *_list_region_files(_BUILT_IN_DIRECTORY),
                *states,
            ]
        )
    )


def get_region_labels(workspace: WorkspacePaths) -> dict[str, str]:
    """Return a label such as `New York (ny)` for each region name."""
    files = _list_region_files(_BUILT_IN_DIRECTORY) | _list_region_files(workspace.regions)
    titles = {name: STATES.get(name.upper(), "") for name in list_region_names(workspace)}
    for name, path in files.items():
        with suppress(OSError):
            titles[name] = _read_title(path, path.stat().st_mtime_ns)
    return {name: f"{title} ({name})" if title else name for name, title in titles.items()}


@lru_cache(maxsize=1024)
def _read_title(path: Path, modified_ns: int) -> str:
    """`modified_ns` is part of the cache key: `serve` asks several times a second."""
    try:
        return str(read_yaml(path).get("title", ""))
    except InputError:
        return ""


def find_region_file(workspace: WorkspacePaths, name: str) -> Path | None:
    return (_list_region_files(_BUILT_IN_DIRECTORY) | _list_region_files(workspace.regions)).get(
        name
    )


def normalize_region_name(workspace: WorkspacePaths, text: str) -> str:
    """Return the canonical name: `New York` and `NY` are both `ny`."""
    name = _slugify(text)
    return name if find_region_file(workspace, name) else _STATE_BY_NAME.get(name, name).lower()


def load_region(workspace: WorkspacePaths, name: str) -> Region:
    if path := find_region_file(workspace, name):
        region = load_yaml(path, Region)
        return region.model_copy(update={"title": region.title or name})
    if code := _STATE_BY_NAME.get(name):
        return Region(title=STATES[code], states=[code])
    hint = suggest_closest(name, [*list_region_names(workspace), *_STATE_BY_NAME])
    raise InputError(f"There is no region named {name!r}.{hint} See `pulse990 regions list`.")


def format_region_yaml(region: Region) -> str:
    content = region.model_dump(exclude_defaults=True)
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = None, False
    yaml.dump(content, stream)
    return stream.getvalue()


def save_region(workspace: WorkspacePaths, text: str, region: Region, replace: bool = False) -> str:
    """Write the region into the home, and return its normalized name."""
    name = _slugify(text)
    if not _NAME_PATTERN.fullmatch(name):
        raise InputError(f"{text!r} cannot name a region: use up to 64 letters, digits and dashes.")
    if name in _STATE_BY_NAME or name in _list_region_files(_BUILT_IN_DIRECTORY):
        raise InputError(f"{name} is a built-in region. Choose another name.")
    existing = find_region_file(workspace, name)
    if existing and not replace:
        raise InputError(f"{existing} already exists. Edit it, or pass --replace.")
    path = existing or workspace.regions / f"{name}.yaml"
    write_text(path, format_region_yaml(region))
    return name


def delete_region_files(workspace: WorkspacePaths, name: str) -> list[Path]:
    """Delete the home's own definitions of the region, and return their paths."""
    paths = []
    while path := _list_region_files(workspace.regions).get(name):
        path.unlink()
        paths.append(path)
    return paths
