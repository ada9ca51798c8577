"""The one rule for which of a folder's files a model may see, and the one way to read text."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
import os
from pathlib import Path
import re

from dulwich.ignore import Pattern, read_ignore_patterns
from dulwich.wildmatch import MalformedPattern

from .errors import LessonError, UsageError

LARGEST = 20_000_000  # bytes in a file
MOST_ENTRIES = 100_000  # in a folder and its subfolders, so that a whole disk is refused quickly
HIDDEN, IGNORED = "is hidden", "is ignored by git"
INSTALLED = ("__pycache__", "node_modules", "site-packages")
SECRET_NAME = re.compile(
    r"""(?ix) .*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)(\.bak|\.backup)?
    | id_(rsa|dsa|ecdsa|ed25519).* | secrets | credentials | kubeconfig | _netrc | token\.json
    | .*(secrets?|credentials?|service.?account)([-_.].*)?\.(json|ya?ml|toml|ini|cfg|csv|xml|txt)"""
)
KEY = re.compile(
    r"(?<=PRIVATE KEY-----)[\w+/=\s\\]{40,}"
    r"|\b(sk-|AIza)[\w-]{30,}|\b(gh[pousr]|gsk|hf|sk_live)_[A-Za-z0-9]{24,}",
    re.ASCII,
)
NOT_TEXT = re.compile("[\0-\x1f\ud800-\udfff]")  # a file's name may have any bytes


class FileError(LessonError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} {reason}.")
        self.reason = reason


def check_size(name: str, size: int) -> None:
    if size > LARGEST:
        raise FileError(name, f"holds over {LARGEST:,} bytes. Split it")


def read_text(file: Path) -> str:
    """UTF-8, with or without Windows' byte-order mark. Every line end becomes \\n."""
    try:
        check_size(file.name, file.stat().st_size)
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := file.read_text(encoding="utf-8-sig")):
                return text
    except OSError as error:
        raise FileError(file.name, f"cannot be read ({error.strerror})") from None
    raise FileError(file.name, "is not UTF-8 text. If it has text, save it as UTF-8")


def without_keys(text: str) -> str:
    """An ordinary file may quote a key: one of this program's own, or one of a well-known form."""
    for name, value in os.environ.items():
        if name.endswith(("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")) and len(value) >= 16:
            text = text.replace(value, "[hidden]")
    return KEY.sub(lambda key: "[hidden]" + "\n" * key[0].count("\n"), text)


@dataclass(frozen=True)
class Entry:
    name: str  # from the top of the folder, such as "src/app.py"
    path: Path
    is_folder: bool
    refusal: str  # why a model may not see it, or "" if it may


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        if path == "" or not self.path.is_dir():
            raise UsageError(f'"{path}" is not a folder. Give the path of one.')

    def find(self, name: str) -> Entry:
        """Every path that a model writes comes through here. Each step must be in a listing, so
        there is no way in by .. or by another spelling, such as SECRETS.JSON on macOS."""
        place, entry = self.path / name, Entry(".", self.path, True, "")
        if ".." in place.parts or not place.is_relative_to(self.path):
            raise FileError(name, "is off limits. Give a path inside the folder, with no .. in it")
        for step in place.relative_to(self.path).parts:
            listed = {one.path.name: one for one in self.entries(entry.path)}
            if step not in listed:
                raise FileError(name, "does not exist. List the files to see what does")
            if (entry := listed[step]).refusal:
                raise FileError(entry.name, f"is off limits: it {entry.refusal}")
        return entry

    def walk(self, start: str = ".") -> Iterator[Entry]:
        """Level by level, with folders first. A folder that is refused is not entered."""
        waiting, count = deque([self.find(start).path]), 0
        while waiting:
            for entry in self.entries(waiting.popleft()):
                if (count := count + 1) > MOST_ENTRIES:
                    raise UsageError(f"{self.path} has too many files. Name a smaller folder.")
                if entry.is_folder and not entry.refusal:
                    waiting.append(entry.path)
                yield entry

    def entries(self, folder: Path) -> list[Entry]:
        if not folder.is_dir():
            return []
        gitignores = {base: self._rules_in(base) for base in (folder, *folder.parents)}
        gitignores = {base: rules for base, rules in gitignores.items() if rules}
        entries = []
        for path in folder.iterdir():
            name = NOT_TEXT.sub("?", path.relative_to(self.path).as_posix())
            is_folder = os.path.isdir(path)  # noqa: PTH112  (Path.is_dir may raise)
            ignored = IGNORED if _is_ignored(path, is_folder, gitignores) else ""
            entries.append(Entry(name, path, is_folder, ignored or _refusal(path, is_folder)))
        return sorted(entries, key=lambda entry: (not entry.is_folder, entry.name))

    def _rules_in(self, base: Path) -> list[Pattern]:
        """Those of base/.gitignore. If it cannot be read, then nothing below it may be."""
        if not (file := base / ".gitignore").is_file():
            return []
        try:
            rules = _parsed(read_text(file))
        except FileError as error:
            raise UsageError(f"{file} {error.reason}.") from None
        if base in self.path.parents and _is_ignored(self.path, True, {base: rules}):
            # The user chose this folder, though it is under .venv, say. The other rules hold.
            return [rule for rule in rules if not _is_ignored(self.path, True, {base: [rule]})]
        return rules


@lru_cache
def _parsed(gitignore: str) -> list[Pattern]:
    rules = []
    for line in read_ignore_patterns(BytesIO(gitignore.encode())):
        with suppress(MalformedPattern):  # git too passes over a line that makes no sense
            rules.append(Pattern(line))
    return rules


def _is_ignored(path: Path, is_folder: bool, gitignores: dict[Path, list[Pattern]]) -> bool:
    """The nearest .gitignore that speaks of a path decides, by its last rule that does."""
    for base, rules in gitignores.items():
        name = os.fsencode(path.relative_to(base).as_posix())
        for rule in reversed(rules):
            if rule.matches(name, is_folder):
                return rule.is_exclude
    return False


def _refusal(path: Path, is_folder: bool) -> str:
    if path.name.startswith("."):
        return HIDDEN
    if SECRET_NAME.fullmatch(path.name):
        return "may hold a secret"
    if path.name in INSTALLED:
        return "holds installed or compiled code"
    if NOT_TEXT.search(path.name):
        return "has a name that is not text. Rename it"
    if not os.access(path, os.R_OK | os.X_OK if is_folder else os.R_OK):
        return "cannot be opened"
    if path.is_symlink() or (is_folder and path.resolve() != path):  # or Windows' junction
        return "is a link. Use the real one, or a copy"
    if is_folder:
        return ""
    if not path.is_file():
        return "is not an ordinary file"
    # Its other name may be .env. Only installers, which link to their cache, make these as a rule.
    if path.stat().st_nlink > 1 and "site-packages" not in path.parts:
        return "is a hard link. Use a copy"
    return ""
