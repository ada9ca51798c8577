"""Finds a folder's documents, and reads each as text."""

import logging
import os
from pathlib import Path

from agent_lessons.errors import UsageError
from agent_lessons.text import one_line, redacted, storable

SUFFIXES = (".md", ".markdown", ".txt", ".pdf")
MOST_FILES = 5_000
MOST_ENTRIES = 100_000  # of any kind, so that a whole disk is refused quickly
LARGEST_FILE = 20_000_000


class UnreadableError(Exception):
    """Its message follows the file's name."""


def documents_in(folder: Path) -> dict[str, Path]:
    """By their names inside the folder. Hidden files and linked folders are left out."""
    found: dict[str, Path] = {}
    entries = 0

    def name_of(path: Path) -> str:
        return storable(path.relative_to(folder).as_posix())

    def keep_to_name_later(error: OSError) -> None:
        found[name_of(Path(error.filename))] = Path(error.filename)

    for parent, folders, files in os.walk(folder, onerror=keep_to_name_later):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found |= {name_of(path): path for path in paths if path.suffix.lower() in SUFFIXES}
        entries += len(folders) + len(files)
        if len(found) > MOST_FILES or entries > MOST_ENTRIES:
            raise UsageError(
                f"{folder} has over {MOST_FILES:,} documents, or over {MOST_ENTRIES:,} files. "
                "Name a smaller folder."
            )
    return dict(sorted(found.items()))


def stamp(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise UnreadableError("cannot be opened. Check that it is a file that you may read")
        if path.stat().st_size > LARGEST_FILE:
            raise UnreadableError(f"is over {LARGEST_FILE // 10**6} MB. Split it")
        text = _pdf_text(path) if path.suffix.lower() == ".pdf" else _plain_text(path)
    except OSError as error:
        raise UnreadableError(f"cannot be read ({error.strerror})") from None
    return redacted(storable(text))


def _plain_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8")
    return text


def _pdf_text(path: Path) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of each flaw that it mends
    try:
        text = "\n\n".join(page.extract_text() for page in PdfReader(path).pages)
    except Exception as error:  # a damaged file raises errors of many kinds
        raise UnreadableError(f"is damaged or locked ({one_line(str(error), 80)})") from None
    if not text.strip():
        raise UnreadableError("has no text. A scan needs OCR first")
    return text
