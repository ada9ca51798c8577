"""The package's shape: small folders, and imports that run one way."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from agent_lessons.catalog import PACKAGE

FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    """Of the package's own modules, wherever in the file they stand."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in FILES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def folders_used_by(folder):
    inside = [module for module in FILES if module.startswith(f"agent_lessons.{folder}")]
    return {used.split(".")[1] for module in inside for used in imports(module)} - {folder}


def test_no_import_runs_in_a_circle():
    graph = {module: set(imports(module)) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


def test_the_record_and_the_engine_know_no_front_end():
    assert folders_used_by("record") == {"errors", "text"}
    for folder in ("wire", "engine", "agno_support"):
        assert not folders_used_by(folder) & {"console", "terminal", "commands"}
    assert not folders_used_by("terminal") & {"engine", "commands"}


def test_no_folder_has_more_than_a_dozen_modules():
    sizes = Counter(path.parent for path in FILES.values() if path.stem != "__init__")
    assert max(sizes.values()) <= 12, sizes.most_common(1)
