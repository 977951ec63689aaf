"""Lists, describes, adds and removes regions."""

from dataclasses import dataclass
from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.schemas.region import Region
from pulse990.tasks.regions import registry
from pulse990.tasks.regions.nightly import disable_region, enable_region
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class RegionEntry:
    name: str
    title: str
    is_nightly: bool
    # Set if the region's file is invalid.
    error: str | None = None


@dataclass(frozen=True)
class RegionDetails:
    name: str
    definition: Region
    # None for a state.
    path: Path | None
    member_eins: list[str]
    # Listed in the definition, but without a filing in the lake.
    missing_eins: list[str]


@dataclass(frozen=True)
class RegionRemoval:
    name: str
    deleted_paths: list[Path]
    was_nightly: bool
    # Whether the `regions` setting is now empty, so that the nightly run reports the default.
    is_nightly_list_empty: bool


def list_regions(workspace: WorkspacePaths) -> list[RegionEntry]:
    nightly_names = {
        registry.normalize_region_name(workspace, name)
        for name in load_settings(workspace).regions or [registry.DEFAULT_REGION]
    }
    entries = []
    for name in registry.list_region_names(workspace):
        try:
            title, error_message = registry.load_region(workspace, name).title, None
        except InputError as error:
            title, error_message = "", str(error)
        entries.append(RegionEntry(name, title, name in nightly_names, error_message))
    return entries


def get_region_details(workspace: WorkspacePaths, name: str) -> RegionDetails:
    from pulse990.tasks.regions.members import list_member_eins

    name = registry.normalize_region_name(workspace, name)
    region = registry.load_region(workspace, name)
    member_eins = list_member_eins(workspace, region)
    missing_eins = sorted(set(region.eins).difference(member_eins))
    path = registry.find_region_file(workspace, name)
    return RegionDetails(name, region, path, member_eins, missing_eins)


def add_region(
    workspace: WorkspacePaths, name: str, region: Region, replace: bool
) -> RegionDetails:
    # Invalid settings must fail before anything is written.
    load_settings(workspace)
    name = registry.save_region(workspace, name, region, replace)
    enable_region(workspace, name)
    return get_region_details(workspace, name)


def remove_region(workspace: WorkspacePaths, name: str) -> RegionRemoval:
    name = registry.normalize_region_name(workspace, name)
    was_nightly = disable_region(workspace, name)
    deleted_paths = registry.delete_region_files(workspace, name)
    if not was_nightly and not deleted_paths:
        # Raises for an unknown name.
        registry.load_region(workspace, name)
        raise InputError(
            f"{name} is a built-in region, and `regions` in {workspace.settings} does not list it, "
            "so there is nothing to remove."
        )
    return RegionRemoval(name, deleted_paths, was_nightly, not load_settings(workspace).regions)
