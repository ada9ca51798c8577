"""Puts described turns into HTML: as a figure for the book, or as a page that is one file."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
import html
import json
from pathlib import Path
import re
from typing import Any

from agent_lessons import console
from agent_lessons.debugger.viewer.describe import described
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Json, Turn
from agent_lessons.services.models.local_model import ensure_running
from agent_lessons.services.models.model_files import chosen_model
from agent_lessons.settings import Endpoint, Settings
from agent_lessons.text import redacted

SCRIPT, STYLE = Path(__file__).with_name("viewer.js"), Path(__file__).with_name("viewer.css")
_MARK = '<meta name="generator" content="lessons">'
_PAGE = """<!doctype html>
<html lang="en" class="rv-page">
<meta charset="utf-8">
{mark}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; {allowed}">
<title>{title}</title>
<style>{style}</style>
<main><h1>{title}</h1>{figure}</main>
<script>{script}</script>
</html>
"""


def figure(sides: Sequence[Json], **options: Any) -> str:
    """Each side has a `title` and `turns`. viewer.js lists the options.

    A conversation repeats itself in every request, so each piece is written once, in a pool.
    """
    pool: dict[str, int] = {}

    def pooled(pieces: Sequence[Any]) -> list[int]:
        return [pool.setdefault(json.dumps(piece), len(pool)) for piece in pieces]

    def packed(value: Any) -> Any:
        if isinstance(value, list):
            return [packed(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "parts" not in value:
            return {key: packed(inner) for key, inner in value.items()}
        lists = {key: pooled(v) for key, v in value["request"].items() if isinstance(v, list)}
        raw = pooled(re.split(r"(?=<\|im_start\|>)", value["raw"])) if "raw" in value else None
        return value | {
            "request": value["request"] | lists,
            "parts": pooled(value["parts"]),
            "raw": raw,
        }

    data = packed({"sides": list(sides), **options})
    text = json.dumps(data | {"pool": list(map(json.loads, pool))}, separators=(",", ":"))
    inert = text.replace("<", "\\u003c")  # so that no text can close the element
    return f'<div class="rv"><script type="application/json">{inert}</script></div>'


def check_target(file: Path) -> None:
    """Before any work is done. Only a page of our own is written over."""
    if not file.parent.is_dir():
        raise UsageError(
            f"There is no folder {file.parent}. Give --html a file in one that exists."
        )
    if file.exists() and (not file.is_file() or _MARK.encode() not in file.read_bytes()[:200]):
        raise UsageError(f"{file} is there already, and is not a viewer. Name another file.")


def write_page(
    file: Path, settings: Settings, sides: Sequence[tuple[str, Sequence[Turn]]], turn: int = 0
) -> None:
    local = _local_model(settings, [one for _, turns in sides for one in turns])
    shown = [
        {"title": title, "turns": [described(one, local) for one in turns]}
        for title, turns in sides
    ]
    script, style = SCRIPT.read_text(encoding="utf-8"), STYLE.read_text(encoding="utf-8")
    page = _PAGE.format(
        mark=_MARK,
        allowed=f"script-src {_digest(script)}; style-src {_digest(style)}",
        title=html.escape(" and ".join(title for title, _ in sides)),
        figure=redacted(figure(shown, start=[turn, 0])),
        script=script,
        style=style,
    )
    file.write_text(page, encoding="utf-8", newline="\n")
    console.note(f"Wrote {file.resolve().as_uri()}")


def _local_model(settings: Settings, turns: Sequence[Turn]) -> Endpoint | None:
    """It counts the tokens, and applies the template. Nothing is downloaded for that."""
    if not any(call.local for turn in turns for call in turn.calls):
        return None
    try:
        return ensure_running(settings) if chosen_model(settings).path.exists() else None
    except LessonError as error:
        console.warn(f"The parts' tokens are only estimated. {error}")
        return None


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
