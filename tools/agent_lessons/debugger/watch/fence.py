"""Keeps a script that runs in a copy of its project away from the real data.

This stops accidents, and is no sandbox: other programs and web services are beyond it.
"""

from collections.abc import Callable
import io
import os
from pathlib import Path
import re
import sys
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agent_lessons.patches import patch
from agent_lessons.settings import Settings
from dotenv import dotenv_values
import platformdirs

_DATABASE_URL = re.compile(
    r"(postgres(ql)?|mysql|mariadb|mssql|oracle|mongodb|rediss?)(\+\w+)?://"
    r"|sqlite(\+\w+)?:///(/|[A-Za-z]:)"
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def hide_databases(*env_files: Path) -> list[str]:
    """Empty each setting that leads to one. load_dotenv() leaves such a name alone."""
    values = dict[str, str | None]()
    for file in env_files:
        if file.is_file():
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            values |= dotenv_values(stream=io.StringIO(text))
    names = [
        name
        for name, value in (values | os.environ).items()
        if _DATABASE_URL.match(value or "") and not name.startswith("LESSONS_")
    ]
    os.environ.update(dict.fromkeys(names, ""))
    return [f"{name} was empty for this run, to keep it off that database." for name in names]


def put_up(throwaway: Path, settings: Settings, tell: Callable[[str], None]) -> None:
    caches = (settings.cache, platformdirs.user_cache_path(), Path.home() / ".cache")
    allowed = [path.resolve() for path in (throwaway, settings.home, *caches)]

    def refuse(what: object) -> None:
        tell(
            problem := f"This run may not change {what}, which is outside its copy of the project. "
            "Keep data beside the script, or open it read-only."
        )
        raise PermissionError(problem)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        for name in _changed_by(event, arguments):
            if isinstance(name, int) or name == os.devnull:
                continue
            path = Path(os.fsdecode(name)).resolve()
            if "__pycache__" not in path.parts and not any(map(path.is_relative_to, allowed)):
                refuse(path)

    def connecting(connect: Callable[..., Any], dialect: Any, args: Any, kwargs: Any) -> Any:
        if getattr(dialect, "name", "") != "sqlite":
            refuse("a database server's data")
        return connect(*args, **kwargs)

    sys.addaudithook(audit)
    patch("a script under test stays off database servers", connecting)


def _changed_by(event: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The paths that one of Python's audit events is about to change."""
    match event:
        case "open" if arguments[2] & _WRITING and not str(arguments[0]).startswith("/dev/"):
            return arguments[:1]
        case "os.mkdir" if not os.path.lexists(arguments[0]):
            return arguments[:1]
        case "os.remove" | "os.rmdir" | "os.truncate" | "shutil.rmtree":
            return arguments[:1]
        case "os.rename":
            return arguments[:2]
        case "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            if not name.startswith("file:"):
                return (name,)
            uri = urlsplit(name)
            return (
                () if re.search(r"\bmode=(ro|memory)\b", uri.query) else (url2pathname(uri.path),)
            )
    return ()
