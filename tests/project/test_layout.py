"""The package's shape: small folders that import one way."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from agent_lessons.catalog import PACKAGE

# Each room may import only those before it.
ROOMS = [
    *("kit", "dialects", "text", "console", "patches", "docstring", "catalog", "settings"),
    *("record", "storage", "services", "tracing", "terminal", "chat", "debugger"),
    *("projects", "upkeep", "exercises", "lesson", "startup", "cli"),
]
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if "data" not in path.relative_to(PACKAGE).parts
}


def imports(module):
    """Of the package's own modules, wherever in the file they stand."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in FILES and not node.level:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def room_of(module):
    return module.partition(".")[2].partition(".")[0]


def test_no_import_runs_in_a_circle():
    graph = {module: set(imports(module)) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


def test_the_rooms_import_one_way():
    pairs = {(room_of(module), room_of(used)) for module in FILES for used in imports(module)}
    assert not [(a, b) for a, b in pairs if a and b and ROOMS.index(b) > ROOMS.index(a)]


def test_what_leaves_with_a_lesson_names_no_module_of_ours():
    leaving = [module for module in FILES if room_of(module) in ("kit", "dialects")]
    assert leaving
    assert not [(module, used) for module in leaving for used in imports(module)]


def test_the_only_code_among_the_data_is_for_a_model_to_read():
    folders = {path.parent.name for path in (PACKAGE / "data").rglob("*.py")}
    assert folders == {"tasks", "ticket-shop"}


def test_a_folder_has_a_dozen_modules_at_most_but_the_kit_is_a_flat_list_of_short_ones():
    sizes = Counter(path.parent for path in FILES.values() if path.stem != "__init__")
    del sizes[PACKAGE / "kit"]
    assert all(file.read_bytes().count(b"\n") < 200 for file in PACKAGE.glob("kit/*.py"))
    assert max(sizes.values()) <= 12, sizes.most_common(1)
