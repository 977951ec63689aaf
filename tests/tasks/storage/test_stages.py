"""The stages' code fingerprints, against the import graph and an edited copy of the source."""

import shutil
import subprocess
import sys

import grimp
import pytest

from pulse990.tasks.storage import code_fingerprint
from pulse990.tasks.storage.code_fingerprint import IGNORED_IMPORTS, SOURCE_ROOT, find_dependencies
from pulse990.tasks.storage.stages import STAGES, compute_installation_fingerprint, plan_output


def clear_caches():
    for value in vars(code_fingerprint).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


def compute_fingerprints():
    clear_caches()
    return {name: stage.compute_code_fingerprint() for name, stage in STAGES.items()}


@pytest.fixture
def find_changed_stages(tmp_path, monkeypatch):
    """Copy the source to `tmp_path`. The result lists the stages whose fingerprint has changed."""
    original = compute_fingerprints()
    for name in ("tasks", "schemas", "deployments"):
        shutil.copytree(SOURCE_ROOT / name, tmp_path / name)
    monkeypatch.setattr(code_fingerprint, "SOURCE_ROOT", tmp_path)
    yield lambda: {name for name, _ in compute_fingerprints().items() - original.items()}
    clear_caches()


def test_dependencies_equal_those_in_the_import_graph():
    graph = grimp.build_graph("pulse990", include_external_packages=True, cache_dir=None)
    for module in graph.modules:
        if f"{module}.".startswith(tuple(f"{name}." for name in IGNORED_IMPORTS)):
            graph.remove_module(module)
    for stage in STAGES.values():
        expected = set(stage.module_names).union(
            *map(graph.find_upstream_modules, stage.module_names)
        )
        assert set.union(*find_dependencies(stage.module_names)) == (
            expected - sys.stdlib_module_names
        )


def test_every_stage_task_is_covered_and_no_package_has_code_in_its_init():
    modules = set().union(*(find_dependencies(s.module_names)[0] for s in STAGES.values()))
    for path in SOURCE_ROOT.glob("tasks/*/task.py"):
        if "plan_output" in path.read_text():
            assert f"pulse990.tasks.{path.parent.name}.task" in modules
    # A package's `__init__` runs without being named in an import, so no fingerprint has it.
    for path in [*SOURCE_ROOT.glob("tasks/**/__init__.py"), SOURCE_ROOT / "schemas/__init__.py"]:
        assert not compile(path.read_text(), path, "exec", optimize=2).co_names


def test_comments_docstrings_and_formatting_change_no_fingerprint(tmp_path, find_changed_stages):
    path = tmp_path / "tasks/train/task.py"
    text = path.read_text().replace('"""', '"""Edited. ', 1).replace("    def ", "\n\n    def ")
    path.write_text(f"# A comment.\n{text}")
    assert find_changed_stages() == set()


@pytest.mark.parametrize(
    ("file_name", "changed", "unchanged"),
    [
        ("tasks/model/ranking.py", {"models", "fits", "heats"}, {"batches", "panel", "features"}),
        ("schemas/fields.py", {"batches", "panel"}, set()),
        ("tasks/report/templates/style.css", {"reports"}, {"models", "batches"}),
        ("tasks/report/templates/new/nested.html", {"reports"}, {"models"}),
        ("schemas/recipes/default.yaml", {"heats"}, {"batches", "panel"}),
    ],
)
def test_an_edit_changes_the_stages_that_use_the_file(
    tmp_path, find_changed_stages, file_name, changed, unchanged
):
    original = compute_installation_fingerprint()
    (tmp_path / file_name).parent.mkdir(exist_ok=True)
    with (tmp_path / file_name).open("a") as file:
        file.write("EDITED = 1\n")
    actual = find_changed_stages()
    assert actual >= changed and not actual & unchanged
    assert compute_installation_fingerprint() != original


@pytest.mark.parametrize(
    ("library", "changed", "unchanged"),
    [
        ("tensorflow", "models", "panel"),
        ("lightgbm", "heats", "models"),
        ("scikit-learn", "heats", "batches"),
    ],
)
def test_an_upgrade_changes_the_stages_that_import_the_library(
    monkeypatch, find_changed_stages, library, changed, unchanged
):
    get_version = code_fingerprint.version
    monkeypatch.setattr(
        code_fingerprint, "version", lambda name: "0" if name == library else get_version(name)
    )
    actual = find_changed_stages()
    assert changed in actual and unchanged not in actual


def test_fingerprinting_imports_no_heavy_library():
    program = (
        "import sys; from pulse990.tasks.storage import stages;"
        "stages.compute_installation_fingerprint(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "pyarrow", "prefect", "keras"} & set(modules)


def test_a_plan_builds_only_when_executed_and_only_once(workspace):
    directories = []
    plan = plan_output(workspace, "panel", ["input"], directories.append)
    assert not plan.is_built() and not directories
    assert plan.execute() == plan.execute() == plan.output
    assert plan.is_built() and len(directories) == 1
