"""Each exercise's answer, as edits to its lesson. The tests prove that each passes its check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
import tomllib
from typing import Any

Edits = Sequence[Sequence[str]]  # each is the old text and the new


@dataclass(frozen=True)
class Answer:
    why: str
    edits: Edits


def answers() -> dict[str, Answer]:
    tables: dict[str, Any] = {}
    for name in ("answers.toml", "practice_answers.toml"):
        tables |= tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return {number: Answer(**fields) for number, fields in tables.items()}


def edited(source: str, edits: Edits) -> str | None:
    """None if the source has been changed where an edit belongs."""
    for old, new in edits:
        if source.count(old) != 1:
            return None
        source = source.replace(old, new)
    return source
