"""Takes Python files out of the course: rewrites their imports, and follows them to our files."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent_lessons.catalog import PACKAGE

TEMPLATE = Path(__file__).with_name("template")
_FOLDERS = ("kit", "dialects")


def standing_alone(sources: Mapping[str, str], homes: Mapping[str, str]) -> dict[str, str]:
    """The sources, by file name, with each file of ours that they need, and no import of ours.

    `homes` has the module that gives each name of `from agent_lessons import NAME` in a copy.
    """
    files, waiting = {}, dict(sources)
    while waiting:
        name, source = waiting.popitem()
        files[name] = _rewritten(source, homes)
        for module in imported(name, files[name]):
            for needed, path in _files_of(module):
                if needed not in files and needed not in sources:
                    waiting[needed] = path.read_text(encoding="utf-8")
    return files


def imported(name: str, source: str) -> Iterator[str]:
    """The full name of each module that a file imports, or of each thing that it takes from one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = name.split("/")[: -node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*package, node.module, alias.name]))


def _files_of(module: str) -> Iterator[tuple[str, Path]]:
    """Those of ours that Python reads to import it, and the name of each in a copy."""
    parts = module.split(".")
    root = PACKAGE if parts[0] in _FOLDERS else TEMPLATE
    for length in range(1, len(parts) + 1):
        stem = "/".join(parts[:length])
        for name in (f"{stem}.py", f"{stem}/__init__.py"):
            if (root / name).is_file():
                yield name, root / name


def _rewritten(source: str, homes: Mapping[str, str]) -> str:
    lines = source.split("\n")
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: -node.lineno):  # so that line numbers stay true
        first = node.lineno - 1
        if node.module in ("agent_lessons", "agent_lessons.projects.template"):
            indent = lines[first][: node.col_offset]
            lines[first : node.end_lineno] = [indent + line for line in _by_home(node, homes)]
        elif node.module and node.module.startswith("agent_lessons."):
            module = node.module.removeprefix("agent_lessons.").removeprefix("projects.template.")
            lines[first] = lines[first].replace(node.module, module, 1)
    return "\n".join(lines)


def _by_home(node: ast.ImportFrom, homes: Mapping[str, str]) -> Iterator[str]:
    names = defaultdict(list)
    for alias in node.names:
        if alias.name in _FOLDERS or node.module != "agent_lessons":
            yield f"import {ast.unparse(alias)}"
        else:
            names[homes[alias.name]].append(ast.unparse(alias))
    for home in sorted(names):
        yield f"from {home} import {', '.join(names[home])}"
