"""Styles Markdown as it streams. Every character is printed, and looked at only once.

A Markdown renderer would eat `<div>`, `List<String>` and the stars in `2 * 3 * 4`, and would have
to parse the whole reply again for each new word.
"""

import re

from agent_lessons.text import printable
from rich.cells import cell_len

_BOLD, _CODE, _MARKER, _RESET = "\x1b[1m", "\x1b[36m", "\x1b[2m", "\x1b[0m"
_PIECE = re.compile(r"\r?\n|[^\S\r\n]+|\S+|\r")
_LINE_MARKER = re.compile(r"#{1,6}|[-*+>]|\d+[.)]")


class MarkdownStream:
    """Feed it the reply in any pieces; it returns what to write to the terminal."""

    def __init__(self, width: int, colour: bool = True) -> None:
        self._width, self._colour = width, colour
        self._held = ""
        self._column = 0
        self._line_start = True
        self._in_fence = self._in_heading = self._in_bold = self._in_code = False

    def feed(self, text: str) -> str:
        pieces = _PIECE.findall(self._held + text)
        # The last word may go on in the next piece. One as wide as the screen cannot wait.
        unfinished = pieces and not pieces[-1].endswith("\n") and len(pieces[-1]) < self._width
        self._held = pieces.pop() if unfinished else ""
        return "".join(map(self._piece, pieces))

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._piece(held) if held else ""

    def _piece(self, piece: str) -> str:
        piece = printable(piece)
        if piece == "\n":
            self._column, self._line_start = 0, True
            self._in_heading = self._in_bold = self._in_code = False
            return piece
        length = cell_len(piece)
        if piece.isspace():
            self._column += length
            return piece
        wraps = self._column and self._column + length >= self._width and not self._in_fence
        self._column = length if wraps else self._column + length
        first, self._line_start = self._line_start, False
        return ("\n" if wraps else "") + self._word(piece, first)

    def _word(self, word: str, first_on_line: bool) -> str:
        if first_on_line and word.startswith(("```", "~~~")):
            self._in_fence = not self._in_fence
            return self._styled(word, _MARKER)
        if self._in_fence:
            return self._styled(word, _CODE)
        if first_on_line and _LINE_MARKER.fullmatch(word):
            self._in_heading = word.startswith("#")
            return self._styled(word, _MARKER)
        return "".join(map(self._inline, filter(None, re.split(r"(`+|\*\*)", word))))

    def _inline(self, part: str) -> str:
        if part.startswith("`"):
            self._in_code = not self._in_code
        elif part == "**" and not self._in_code:
            self._in_bold = not self._in_bold
        else:
            bold = self._in_bold or self._in_heading
            return self._styled(part, _CODE if self._in_code else _BOLD if bold else "")
        return self._styled(part, _MARKER)

    def _styled(self, text: str, style: str) -> str:
        return f"{style}{text}{_RESET}" if style and self._colour else text
