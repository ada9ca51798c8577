"""Turns each kind of file into Markdown, so that the cutter has one structure to follow."""

import ast
from collections.abc import Callable
from contextlib import suppress
import csv
import io
import json
from pathlib import Path
import re
from statistics import median_high
from textwrap import indent
import warnings

from ..files import LARGEST, FileError, check_size, read_text, without_keys
from . import converted
from .converted import Reading

CODE = (
    ".c .cc .cpp .cs .go .h .hpp .java .js .jsx .kt .lua .php .r .rb .rs .sh .sql .swift .ts .tsx"
)


def read(file: Path) -> tuple[str, str]:
    """The file's text, and why some or all of it is missing."""
    try:
        check_size(file.name, file.stat().st_size)
        text, lacks = READERS[file.suffix.lower()](file)
    except FileError as error:
        return "", error.reason
    except Exception as error:  # a damaged file raises errors of many kinds
        return "", f"is damaged or locked ({' '.join(str(error).split())[:80]})"
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", re.sub(r"\r\n?", "\n", without_keys(text)))
    if lacks:
        return text, f"has parts that are not read: {', '.join(lacks)}"
    return text, "" if text.strip() else "has no text"


def _markdown(file: Path) -> Reading:
    """The line that closes front matter would make a heading of it."""
    return re.sub(r"\A---\n((?:.+\n)+?)---\n", r"\1\n", read_text(file)), []


def _python(file: Path) -> Reading:
    """Each class, function and method gets a heading."""
    source = read_text(file)
    lines = [f"    {line}" for line in source.split("\n")]

    def add_headings(body: list[ast.stmt], marks: str, outer_heading: str) -> None:
        after_definition = False
        for node in body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(part.lineno for part in (node, *node.decorator_list)) - 1
                lines[first] = f"{marks} {node.name}\n{lines[first]}"
                if isinstance(node, ast.ClassDef):
                    add_headings(node.body, marks + "#", f"{marks} {node.name}")
                after_definition = True
            elif after_definition:
                lines[node.lineno - 1] = f"{outer_heading}\n{lines[node.lineno - 1]}"
                after_definition = False

    with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        add_headings(ast.parse(source).body, "#", "# top level")
    return "\n".join(lines), []


def _notebook(file: Path) -> Reading:
    parts, lacks = [], []
    for cell in json.loads(read_text(file))["cells"]:
        source = "".join(cell["source"])
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            shown = output.get("text") or data.get("text/markdown") or data.get("text/plain")
            source += "\n\n" + "".join(shown or output.get("evalue", ""))
            if any(kind.startswith("image/") for kind in data):
                lacks = ["pictures"]
        fence = max(re.findall("`+", source + "``"), key=len) + "`"
        parts.append(source if cell["cell_type"] == "markdown" else f"{fence}\n{source}\n{fence}")
    return "\n\n".join(parts), lacks


def _table(file: Path) -> Reading:
    """Excel's delimiter depends on the country, and people put lines above the header."""
    csv.field_size_limit(LARGEST)
    text = read_text(file)
    readings = (list(csv.reader(io.StringIO(text), delimiter=mark)) for mark in "\t;,")
    rows = max(readings, key=lambda rows: sum(len(row) > 1 for row in rows))
    rows = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if not (rows := [row for row in rows if any(row)]):
        return "", []
    # The header is the first row that reaches as far to the right as most rows do.
    reaches = [max(n for n, cell in enumerate(row) if cell) for row in rows]
    usual = median_high(reaches)
    header = next(n for n, reach in enumerate(reaches) if reach >= usual)
    above = "".join(f"{', '.join(filter(None, row))}\n\n" for row in rows[:header])
    rows.insert(header + 1, ["-"] * len(rows[header]))
    return above + "".join(f"| {' | '.join(row)} |\n" for row in rows[header:]), []


READERS: dict[str, Callable[[Path], Reading]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt"), _markdown),
    **dict.fromkeys((".html", ".htm"), converted.html),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys(CODE.split(), lambda file: (indent(read_text(file), "    "), [])),
    ".py": _python,
    ".ipynb": _notebook,
    ".docx": converted.word,
    ".rst": converted.restructured,
    ".pdf": converted.pdf,
}
