"""Finds the skills in a folder, and reads the header of each SKILL.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
import re

import yaml

from .errors import UsageError
from .files import HIDDEN, Entry, FileError, Folder, read_text, without_keys

LONGEST = 100_000  # characters in a file that is sent whole


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    files: dict[str, Path]  # the others that a model may see, by names such as "pdf/forms.md"


def find_skills(path: str | Path, report: Callable[[str, str], None]) -> dict[str, Skill]:
    """In one skill's folder, a folder of skills, or a repository. A broken one is reported."""
    top, found = Folder(path), dict[str, Skill]()
    for entry in _candidates(top):
        name = entry.path.relative_to(top.path).as_posix()
        try:
            if entry.refusal:
                raise FileError(name, entry.refusal)
            skill = _read_skill(entry.path)
            if found.setdefault(skill.name, skill) is not skill:
                raise FileError(name, f"is a second skill named {skill.name}. Rename it")
        except FileError as error:
            report("Skipped", f"{name} {error.reason}.")
    if not found:
        raise UsageError(f"{top.path} has no usable SKILL.md. Name another folder.")
    return dict(sorted(found.items()))


def text_of(file: Path) -> str:
    if len(text := read_text(file)) > LONGEST:
        raise FileError(file.name, f"has over {LONGEST:,} characters. Split it")
    return without_keys(text)


def _candidates(folder: Folder) -> Iterator[Entry]:
    """Each SKILL.md, and each refused folder that seems to hold one."""
    for entry in folder.walk():
        if entry.path.name.lower() == "skill.md":
            yield entry
        elif entry.refusal and any(any(entry.path.glob("*/" * n + "SKILL.md")) for n in range(3)):
            if entry.refusal == HIDDEN and entry.path.resolve() == entry.path:
                yield from _candidates(Folder(entry.path))  # such as .claude, made to hold them
            else:
                yield entry


def _read_skill(file: Path) -> Skill:
    before, *parts = re.split(r"(?m)^---[ \t]*$", text_of(file), maxsplit=2)
    if before.strip() or len(parts) != 2:
        raise FileError(file.name, "must begin with a header, between two lines of ---")
    header, instructions = parts
    if _field(header, "disable-model-invocation").lower() == "true":
        raise FileError(file.name, "says that a model may not choose it")
    if not (description := _field(header, "description")):
        raise FileError(file.name, "needs a description in its header")
    name = _field(header, "name") or file.parent.name
    others = (e for e in Folder(file.parent).walk() if not (e.refusal or e.is_folder))
    files = {f"{name}/{e.name}": e.path for e in others if e.path.name.lower() != "skill.md"}
    return Skill(name, description, instructions.strip(), files)


def _field(header: str, key: str) -> str:
    """One value of a YAML header. Each is read alone, since many real headers have a flaw."""
    entry = re.search(rf"(?ms)^{key}:(.*?)(?=^[\w-]+:|\Z)", header)  # as far as the next key
    if not entry:
        return ""
    try:
        value = yaml.load(entry[0], yaml.BaseLoader)[key]  # this loader makes no objects
    except (yaml.YAMLError, TypeError):  # most often a bare colon, as in "Use when: ..."
        value = None
    return " ".join((value if isinstance(value, str) else entry[1]).split())
