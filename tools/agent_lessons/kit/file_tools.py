"""Three tools with which a model looks around a folder. None of them changes anything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
import re

from .files import Entry, FileError, Folder, read_text, without_keys

LONGEST = 2_000  # characters in a page of a tool's result
WIDEST = 200  # characters in a line that a search shows whole

Match = tuple[tuple[int, ...], str]  # its rank, and the line to show


def paged(lines: Iterable[str], page: int = 1) -> str:
    """A result that was cut in silence would be taken for the whole."""
    text = "".join(f"{line}\n" for line in lines)
    pages: list[str] = re.findall(rf"(?s).{{1,{LONGEST}}}\n|.{{1,{LONGEST}}}", text) or [""]
    if not 1 <= page <= len(pages):
        raise ValueError(f"Give a page from 1 to {len(pages)}.")
    if page == len(pages):
        return pages[-1]
    return f"{pages[page - 1]}\n[Page {page} of {len(pages)}. For more, ask for page={page + 1}.]"


class FileTools:
    def __init__(self, path: str | Path) -> None:
        self.folder = Folder(path)
        self.last_read: dict[Path, str] = {}  # so that an edit can tell that a file has changed

    def list_files(self, folder: str = ".", page: int = 1) -> str:
        """List the project's files, or those of one folder."""
        entries = list(self.folder.walk(folder))
        names = [f"{e.name}/" if e.is_folder else e.name for e in entries if not e.refusal]
        listed = paged(names, page) or "That is not a folder with files in it."
        return listed + _off_limits(entries)

    def search(self, words: str, page: int = 1) -> str:
        """Look up a name, a value or a topic in the project's files. Give one or two words."""
        if not (wanted := words.lower().split()):
            raise ValueError("Give a word to search for.")
        entries, unread = list(self.folder.walk()), []
        found: list[Match] = []
        for entry in (entry for entry in entries if not (entry.refusal or entry.is_folder)):
            try:
                found += _matches(entry.name, without_keys(read_text(entry.path)), wanted)
            except FileError:
                unread.append(entry)
        lines = (line for _, line in sorted(found, key=lambda match: match[0]))
        result = paged(lines, page) or "No line that was searched has any of those words."
        return result + _not_searched(unread) + _off_limits(entries)

    def read_file(self, path: str, first_line: int = 1, page: int = 1) -> str:
        """Read a file, from its start or from first_line."""
        file = self.folder.find(path).path
        self.last_read[file] = read_text(file)
        lines = without_keys(self.last_read[file]).removesuffix("\n").split("\n")
        return paged(lines[max(first_line - 1, 0) :], page) or "There are no lines there."


def _matches(name: str, text: str, words: list[str]) -> Iterator[Match]:
    """A model's words are seldom all in one line, so any will do."""
    is_named = any(word in name.lower() for word in words)
    any_word = re.compile(f"(?i)({'|'.join(map(re.escape, words))}).{{0,50}}")
    earlier: dict[int, int] = defaultdict(int)
    for number, line in enumerate(text.split("\n"), 1):
        shown = [line]
        if is_wide := len(line) > WIDEST:
            near = (line[max(m.start() - 80, 0) : m.end() + 30] for m in any_word.finditer(line))
            shown = [f"…{excerpt}…" for excerpt in near]
        for part in shown:
            if score := sum(word in part.lower() for word in words):
                # More words come first, and then each file takes a turn, so that none hides others.
                yield (-score, is_wide, earlier[score], not is_named), f"{name}:{number}: {part}"
                earlier[score] += 1


def _not_searched(unread: list[Entry]) -> str:
    """Forty fonts are one item, so that they do not hide the one text file that was not read."""
    kinds = defaultdict(list)
    for entry in unread:
        kinds[entry.path.suffix].append(entry.name)
    items = [
        ", ".join(names) if len(names) < 4 else f"{len(names)} *{suffix} files"
        for suffix, names in kinds.items()
    ]
    listed = ", ".join(items[:10]) + (", and more" if items[10:] else "")
    return f"\n[Not searched, as they are not UTF-8 text or are huge: {listed}]" if items else ""


def _off_limits(entries: list[Entry]) -> str:
    count = sum(bool(entry.refusal) for entry in entries)
    return f"\n[Off limits, as hidden, secret, linked or git-ignored: {count}]" if count else ""
