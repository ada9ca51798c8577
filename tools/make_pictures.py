"""Makes the pictures in docs/pictures from real runs. It needs Chromium on the PATH.

uv run --group checks tools/make_pictures.py          all of them
uv run --group checks tools/make_pictures.py tool     those of one run: compare, blame or tool
"""

from argparse import ArgumentParser
import io
import os
from pathlib import Path
import re
import shutil
import subprocess
import sys

from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
COURSE = PICTURES.parents[1]
LESSONS = "from agent_lessons.cli.main import main; main()"
COMPARED = ["--say", "Hi, I'm Ada.", "--say", "What is my name?"]
CHAT = """Hi, I'm Ada.
I have seat 47.
Name one Portuguese river.
Which seat do I have?
"""
LINK = r"http://\S+/redirects/traces/[0-9a-f]+"
PAGE = """<meta charset="utf-8"><pre style="display: inline-block; margin: 0;
padding: 20px; background: #15171c; color: #e6e6e6; font: 15px/1.25 'DejaVu Sans Mono', monospace"
>{code}</pre>"""


def run(script: str, *arguments: str, typed: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"FORCE_COLOR": "1", "COLUMNS": "80", "TERM": "xterm-256color"}
    program = ["-c", LESSONS] if script == "lessons" else [str(COURSE / script)]
    command = [sys.executable, *program, *arguments]
    return subprocess.run(
        command, input=typed, env=environment, capture_output=True, encoding="utf-8", check=True
    )


def draw_terminal(page: Page, screen: str, name: str) -> None:
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(screen))
    page.set_content(console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True))
    page.locator("pre").screenshot(path=PICTURES / name)


def draw_trace(page: Page, link: str, span: str, name: str) -> None:
    page.goto(link)
    page.get_by_text(span, exact=True).last.click(timeout=90_000)
    page.wait_for_load_state("networkidle")
    page.wait_for_timeout(2000)
    page.screenshot(path=PICTURES / name)


def draw_compare(page: Page) -> None:
    compared = run("tools/compare.py", *COMPARED).stdout
    draw_terminal(page, compared.partition("Input tokens")[0].rpartition("\n")[0], "compare.png")
    draw_trace(page, re.findall(LINK, compared)[3], "OpenAILike.invoke_stream", "history.png")


def draw_blame(page: Page) -> None:
    turn = re.findall(LINK, run("10-session-history.py", typed=CHAT).stderr)[-1]
    blamed = run("lessons", "blame", turn.rpartition("/")[2], "47").stdout
    draw_terminal(page, f"$ lessons blame last 47\n{blamed}", "blame.png")


def draw_tool(page: Page) -> None:
    with_tool = run("08-tracing.py", typed="How much is a ticket to Faro?\n").stderr
    draw_trace(page, re.findall(LINK, with_tool)[0], "ask", "tool.png")


def main() -> None:
    runs = {"compare": draw_compare, "blame": draw_blame, "tool": draw_tool}
    parser = ArgumentParser(description="Remakes the pictures from real runs.")
    parser.add_argument("only", nargs="?", choices=runs)
    only = parser.parse_args().only
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        for draw in [runs[only]] if only else runs.values():
            draw(page)


if __name__ == "__main__":
    main()
