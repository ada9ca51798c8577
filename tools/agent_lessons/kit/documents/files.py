"""Finds a folder's documents, and reads each as Markdown."""

import os
from pathlib import Path

from agent_lessons.kit.documents import formats
from agent_lessons.kit.errors import UsageError
from agent_lessons.text import one_line, redacted, storable
from pathspec import GitIgnoreSpec

MOST_FILES = 5_000
MOST_ENTRIES = 100_000  # of any kind, so that a whole disk is refused quickly
_NOT_YOURS = ("__pycache__", "node_modules", "site-packages")


def documents_in(folder: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """The files to read, and why each other one is left out. Both are by name in the folder."""
    found: dict[str, Path] = {}
    left_out: dict[str, str] = {}
    ignored, entries = _ignored_in(folder), 0

    def name_of(path: Path) -> str:
        return " ".join(storable(path.relative_to(folder).as_posix()).splitlines())

    def cannot_list(error: OSError) -> None:
        left_out[name_of(Path(error.filename))] = f"cannot be read ({error.strerror})"

    for parent, folders, files in os.walk(folder, onerror=cannot_list):
        entries += len(folders) + len(files)
        if entries > MOST_ENTRIES:
            raise UsageError(f"{folder} has over {MOST_ENTRIES:,} files. Name a smaller folder.")
        for name, is_folder in (dict.fromkeys(folders, True) | dict.fromkeys(files, False)).items():
            path = Path(parent, name)
            if ignored.match_file(f"{name_of(path)}/" if is_folder else name_of(path)):
                left_out[name_of(path)] = "is listed in .gitignore"
            elif reason := _reason_to_leave(path, is_folder):
                left_out[name_of(path)] = reason
            elif not is_folder:
                found[name_of(path)] = path
        folders[:] = [name for name in folders if name_of(Path(parent, name)) not in left_out]
        if len(found) > MOST_FILES:
            raise UsageError(f"{folder} has over {MOST_FILES:,} documents. Name a smaller folder.")
    return dict(sorted(found.items())), left_out


def _ignored_in(folder: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines((folder / ".gitignore").read_text("utf-8-sig").splitlines())
    except (OSError, ValueError):
        return GitIgnoreSpec([])


def _reason_to_leave(path: Path, is_folder: bool) -> str:
    if path.name.startswith("."):
        return "is hidden"
    if path.name in _NOT_YOURS:
        return "holds installed or compiled code"
    if is_folder:
        return "is a link to a folder. Name that folder itself" if path.is_symlink() else ""
    if path.suffix.lower() not in formats.READERS:
        return "is of a kind that is not read. If it has text, save it as .txt, .csv or .pdf"
    return ""


def stamp(path: Path) -> str:
    """Changes when the file does, or when it can be opened again."""
    try:
        status = path.stat()
        if path.is_file():
            path.open("rb").close()  # on Windows, another program may hold it for a while
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read(path: Path) -> tuple[str, str]:
    """The file's text, and why some or all of it is missing."""
    try:
        if not path.is_file():
            raise formats.UnreadableError("cannot be opened. Check that it is a file")
        formats.check_size(path.stat().st_size)
        text = formats.READERS[path.suffix.lower()](path)
        problem = "" if text.strip() else "has no text"
    except formats.UnreadableError as error:
        text, problem = error.text, error.reason
    except OSError as error:
        text, problem = "", f"cannot be read ({error.strerror or error})"
    except Exception as error:  # a damaged file raises errors of many kinds
        text, problem = "", f"is damaged or locked ({one_line(str(error), 80)})"
    return redacted(storable(text)), problem
