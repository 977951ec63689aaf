"""Fingerprints modules with everything that they import, without importing any of it."""

import ast
import hashlib
import json
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import cache_from_source
from pathlib import Path

from pulse990.tasks.storage.outputs import compute_fingerprint, write_atomically

SOURCE_ROOT = Path(__file__).parents[2]
# Modules, packages and libraries that do not affect the content of any output.
IGNORED_IMPORTS = (
    "pulse990.tasks.execution",
    "pulse990.tasks.storage.access",
    "pulse990.tasks.storage.checksums",
    "pulse990.tasks.storage.locks",
    "pulse990.tasks.storage.outputs",
    "pulse990.tasks.storage.stages",
    "platformdirs",
)
# For the libraries whose distribution is not named after the import.
_DISTRIBUTION_NAMES = {
    "dateutil": "python-dateutil",
    "imblearn": "imbalanced-learn",
    "ruamel": "ruamel.yaml",
    "sklearn": "scikit-learn",
}


@cache
def compute_code_fingerprint(modules: tuple[str, ...], data_files: tuple[str, ...] = ()) -> str:
    """Return a fingerprint of `modules`, and of the code, libraries and data files that they use.

    Comments, docstrings and formatting do not count. The data files are those in the `tasks`
    packages of the modules, and `data_files`, which are relative to SOURCE_ROOT.
    """
    own_modules, libraries = find_dependencies(modules)
    paths = [SOURCE_ROOT / name for name in data_files]
    for package in {name.split(".")[2] for name in own_modules if ".tasks." in name}:
        paths += _list_data_files(package)
    return compute_fingerprint(
        {name: _analyze_module(name)[0] for name in own_modules},
        {name: _get_library_version(name) for name in libraries},
        {
            path.relative_to(SOURCE_ROOT).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in paths
        },
    )


def find_dependencies(modules: tuple[str, ...]) -> tuple[set[str], set[str]]:
    """Return the pulse990 modules and the libraries reachable from `modules`, lazy imports too."""
    own_modules, libraries, pending = set(), set(), list(modules)
    while pending:
        name = pending.pop()
        top_level = name.partition(".")[0]
        if any(f"{name}.".startswith(f"{ignored}.") for ignored in IGNORED_IMPORTS):
            continue
        if top_level != "pulse990":
            libraries.add(top_level)
        # `from a import b` imports the module `a.b` if there is one, and otherwise `a`.
        elif (name := name if _find_source(name) else name.rpartition(".")[0]) not in own_modules:
            own_modules.add(name)
            pending += _analyze_module(name)[1]
    return own_modules, libraries - sys.stdlib_module_names


@cache
def _get_library_version(import_name: str) -> str:
    return version(_DISTRIBUTION_NAMES.get(import_name, import_name))


@cache
def _list_data_files(package: str) -> list[Path]:
    paths = (SOURCE_ROOT / "tasks" / package).rglob("[!.]*")
    return [p for p in paths if p.is_file() and p.suffix != ".py" and "__pycache__" not in p.parts]


@cache
def _find_source(module: str) -> Path | None:
    path = SOURCE_ROOT.joinpath(*module.split(".")[1:])
    return next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None)


@cache
def _analyze_module(module: str) -> tuple[str, list[str]]:
    """Return a fingerprint of the module's syntax tree, and the names that it imports.

    The result is cached beside the bytecode, because parsing every module would slow a no-op run.
    """
    path = _find_source(module)
    assert path, module
    source, cache_path = path.read_bytes(), Path(cache_from_source(path)).with_suffix(".json")
    key = hashlib.sha256(source + Path(__file__).read_bytes()).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        return tuple(json.loads(cache_path.read_bytes())[key])
    # optimize=2 drops the docstrings.
    tree, imports = ast.parse(source, optimize=2), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports += [prefix + alias.name for alias in node.names]
    analysis = compute_fingerprint(ast.dump(tree)), imports
    # An installation may be read-only.
    with suppress(OSError), write_atomically(cache_path) as temporary_path:
        temporary_path.write_text(json.dumps({key: analysis}))
    return analysis
