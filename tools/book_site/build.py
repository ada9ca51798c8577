"""Lays the pages out for Zensical, runs it, and puts the figures into what it wrote."""

import json
from pathlib import Path
import re
import shutil
import subprocess
import sys
from typing import Any

from agent_lessons import catalog
from agent_lessons.debugger.viewer.page import SCRIPT, STYLE
from agent_lessons.kit.errors import LessonError
from transcript_blocks import DOCS

from book_site.pages import Pages, title_of

HERE = Path(__file__).parent
MANUAL = [
    *("glossary", "providers", "local-model", "settings", "classrooms", "troubleshooting"),
    *("figures", "interface", "architecture"),
]


def build(scratch: Path, docs: Path = DOCS) -> Path:
    """Returns the folder that holds the site."""
    staged, site = scratch / "pages", scratch / "site"
    pages = Pages(docs, staged)
    pages.write_all()
    shutil.copytree(HERE / "assets", staged / "assets")
    for file in (SCRIPT, STYLE):
        shutil.copy(file, staged / "assets")
    settings = (HERE / "mkdocs.yml").read_text(encoding="utf-8")
    config = scratch / "mkdocs.yml"
    config.write_text(f"{settings}nav: {json.dumps(contents(docs))}\n", encoding="utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict", "-f", str(config)]
    done = subprocess.run(command, cwd=scratch, capture_output=True, encoding="utf-8")
    if done.returncode:
        said = re.sub(r"\x1b\[[\d;]*m", "", done.stdout + done.stderr).strip()
        said = said.partition("\nTraceback")[0] if "issue" in said else said
        raise LessonError(f"The site did not build. Mend what this names, under docs/.\n{said}")
    for page in site.rglob("*.html"):
        page.write_text(pages.with_figures(page.read_text(encoding="utf-8")), encoding="utf-8")
    return site


def contents(docs: Path) -> list[Any]:
    """The parts and their chapters are in the order of the book's own contents page."""
    book = (docs / "course" / "README.md").read_text(encoding="utf-8")
    entries: list[Any] = [{"Start": "index.md"}, {"Contents": "course/README.md"}]
    entries.append("course/00-the-model.md")
    for part, text in re.findall(r"(?ms)^## (Part .*?)\n(.*?)(?=^## )", book):
        links = re.findall(r"(?m)^- \[.*?\]\((.*?)[#)]", text)
        files = [(docs / "course" / link).resolve() for link in links]
        entries.append({part: [Pages.place_of(file, docs).as_posix() for file in files]})
    manual = [{title_of(docs / f"{name}.md"): f"{name}.md"} for name in MANUAL]
    code = [{one.path.name: f"code/{one.path.name}.md"} for one in catalog.originals()]
    return [*entries, {"Manual": [*manual, "CHANGELOG.md"]}, {"The lessons' code": code}]
