"""Words the question before a tool runs, so that no argument can pass for another question."""

import re
import unicodedata

from agent_lessons.record.open_turn import written_call
from agent_lessons.record.record import Json
from rich.cells import cell_len

_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


def question(tool: str, arguments: Json, width: int) -> list[str]:
    """The lines to show. The last one asks, fits the screen, and has the tool's name."""
    call = _spelled_out(written_call(tool, arguments))
    if cell_len(f"Allow {call}? [y/N] yes") < width:
        return [f"Allow {call}?"]
    return [call, f"Allow {_spelled_out(tool)}, with the arguments above?"]


def _spelled_out(text: str) -> str:
    plain = "".join(ascii(letter)[1:-1] if _is_odd(letter) else letter for letter in text)
    return re.sub(" {3,}", lambda spaces: f"<{len(spaces[0]):,} spaces>", plain)


def _is_odd(letter: str) -> bool:
    invisible = unicodedata.category(letter) in ("Mn", "Me") or letter in _BLANK_LETTERS
    return invisible or not letter.isprintable()
