"""Turns each kind of file into Markdown, so that a lesson has one structure to follow.

A parser is imported only when a file needs it.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
import csv
import io
import json
import logging
from pathlib import Path
import re
from textwrap import indent
from typing import Any
import unicodedata
import warnings
import zipfile

LARGEST_FILE = 20_000_000  # also once unpacked
_CODE = (
    ".c .cc .cpp .cs .go .h .hpp .java .js .jsx .kt .lua .php .r .rb .rs .sh .sql .swift .ts .tsx"
)


class UnreadableError(Exception):
    """`reason` follows the file's name and "it". `text` is the part that could be read."""

    def __init__(self, reason: str, text: str = "") -> None:
        self.reason, self.text = reason, text


def check_size(size: int, how: str = "is") -> None:
    if size > LARGEST_FILE:
        raise UnreadableError(f"{how} over {LARGEST_FILE // 10**6} MB. Split it")


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8")
    return text


def _markdown(path: Path) -> str:
    """The line that closes front matter would make a heading of it."""
    return re.sub(r"\A---\n((?:.+\n)+?)---\n", r"\1\n", _text(path))


def _code(path: Path) -> str:
    return indent(_text(path), "    ")


def _python(path: Path) -> str:
    """Each class, function and method gets a heading."""
    source = _text(path)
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

    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        add_headings(ast.parse(source).body, "#", "# top level")
    return "\n".join(lines)


def _notebook(path: Path) -> str:
    parts = []
    for cell in json.loads(_text(path))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] != "markdown":
            for output in cell.get("outputs", []):
                printed = output.get("text") or output.get("data", {}).get("text/plain", "")
                source += "\n\n" + "".join(printed)
            source = _fenced(source)
        parts.append(source)
    return "\n\n".join(parts)


def _fenced(code: str) -> str:
    """Under a list, indented code would be part of the list."""
    fence = max(re.findall("`+", code + "``"), key=len) + "`"
    return f"{fence}\n{code}\n{fence}"


def _table(path: Path) -> str:
    """Excel's delimiter depends on the country, and people put a title above the header."""
    text = _text(path)
    readings = [list(csv.reader(io.StringIO(text), delimiter=mark)) for mark in "\t;,"]
    rows = max(readings, key=lambda rows: sum(len(row) > 1 for row in rows))
    rows = [
        [" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows if any(row)
    ]
    header = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    if rows:
        rows.insert(header + 1, ["-"] * len(rows[header]))
    titles = "".join(f"{''.join(row)}\n\n" for row in rows[:header])
    return titles + "".join(f"| {' | '.join(row)} |\n" for row in rows[header:])


def _from_html(html: str | bytes) -> str:
    from bs4 import BeautifulSoup
    from bs4.element import NavigableString
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):  # that the page looks like XML, or like a name
        page = BeautifulSoup(html, "html.parser")
    for unwanted in page.select(
        "nav, template, .headerlink, .system-message > p, .system-messages"
    ):
        unwanted.decompose()
    for text in page.find_all(string=re.compile(r"(?m)^\s*#")):  # such as a shell's prompt
        if not text.find_parent(["pre", "code"]) and type(text) is NavigableString:
            text.replace_with(re.sub(r"(?m)^\s*(?=#+\s)", r"\g<0>\\", text))
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img", "b", "strong", "i", "em"],
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
        sup_symbol="^",
    )
    return converter.convert_soup(page).strip("\n")


def _html(path: Path) -> str:
    return _from_html(path.read_bytes())  # a page says its own encoding


def _word(path: Path) -> str:
    import mammoth

    with zipfile.ZipFile(path) as archive:
        check_size(sum(part.file_size for part in archive.infolist()), "unpacks to")
    with path.open("rb") as file:
        page = mammoth.convert_to_html(
            file, style_map="p.Title => h1:fresh", convert_image=lambda image: []
        )
    return _from_html(page.value)


def _restructured(path: Path) -> str:
    """A directive that only Sphinx knows is kept as it was written. No other file is included."""
    from docutils.core import publish_parts

    options: dict[str, object] = {"file_insertion_enabled": False, "raw_enabled": False}
    options |= {"halt_level": 5, "warning_stream": False}
    options |= {"syntax_highlight": "none", "_disable_config": True}
    page = publish_parts(_text(path), writer="html5", settings_overrides=options)
    return _from_html(page["html_body"])


def _pdf(path: Path) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of each flaw that it mends
    pages, blank, size = [], [], 0
    for number, page in enumerate(PdfReader(path).pages, 1):
        if (drawing := page.get_contents()) is not None:
            size += len(drawing.get_data())
            check_size(size, "unpacks to")
        if text := "\n".join([page.extract_text(), *_typed_on(page)]).strip():
            # Indented, a line such as "# make install" is not taken for Markdown.
            text = re.sub(r"(?m)^ *(?=#|<|```|~~~|[-=]+ *$)", "    ", text)
            pages.append(f"# Page {number}\n\n{text}")
        else:
            blank.append(str(number))
    text = _as_typed("\n\n".join(pages))
    if blank:
        where = f" on page {', '.join(blank)}" if pages else ""
        raise UnreadableError(f"has no text{where}. A scan needs OCR first", text)
    return text


def _typed_on(page: Any) -> Iterator[str]:
    """A filled-in form's answers, and text boxes, lie on top of the page's own text."""
    for note in (reference.get_object() for reference in page.annotations or []):
        if note.get("/Subtype") == "/FreeText":
            yield str(note.get("/Contents", ""))
        elif note.get("/Subtype") == "/Widget" and (value := note.get_inherited("/V")):
            yield f"{note.get_inherited('/T', '')}: {value}"


def _as_typed(text: str) -> str:
    """Undo typesetting: ligatures, rows of dots, and the hyphen that breaks a word in two."""
    text = re.sub("[\ufb00-\ufb06]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = re.sub("\xad\n?", "", text)
    text = re.sub(r"(?: ?\.){6,}", " … ", text)
    hyphenated = set(re.findall(r"\b\w+-\w+", text))  # "apt-get" keeps its hyphen

    def joined(found: re.Match[str]) -> str:
        whole = f"{found[1]}-{found[2]}"
        return whole if whole in hyphenated or not found[2].islower() else found[1] + found[2]

    return re.sub(r"\b([^\W\d]+)[-\u2010] ?\n([^\W\d]+)", joined, text)


READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt"), _markdown),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys(_CODE.split(), _code),
    ".py": _python,
    ".ipynb": _notebook,
    ".docx": _word,
    ".rst": _restructured,
    ".pdf": _pdf,
}
