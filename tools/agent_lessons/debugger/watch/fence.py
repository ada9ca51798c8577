"""Keeps a script that runs in a copy of its project away from the real data.

This stops accidents, and is no sandbox: other programs are beyond it.
"""

from collections.abc import Callable
import os
from pathlib import Path
import re
import sys
from typing import Any, NoReturn
from urllib.parse import urlsplit
from urllib.request import getproxies, url2pathname

from agent_lessons.debugger.watch.models import LATER
from agent_lessons.dialects.exchange import model_call_in
from agent_lessons.patches import patch
from agent_lessons.settings import Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.terminal.json_lines import tell
from dotenv import dotenv_values
import platformdirs

_DATABASE_URL = re.compile(
    r"(postgres(ql)?|mysql|mariadb|mssql|oracle|mongodb|rediss?)(\+\w+)?://"
    r"|sqlite(\+\w+)?:///(/|[A-Za-z]:)"
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_BY_PROXY = re.compile(rb"(?:CONNECT |[A-Z]+ https?://)([\w.-]+)")
_HUB = (".huggingface.co", ".hf.co")  # where the local models come from
_OURS = r"(HF|OTEL_\w+)_ENDPOINT|\w*EMBEDDING\w*_URL"  # more settings that name a server of ours


def hide_databases(*env_files: Path) -> None:
    """Empty each setting that leads to one. load_dotenv() leaves such a name alone."""
    values = dict[str, str | None]()
    for file in env_files:
        values |= dotenv_values(file, encoding="latin-1")  # which cannot fail, and a URL is ASCII
    for name, value in (values | os.environ).items():
        if _DATABASE_URL.match(value or "") and not name.startswith("LESSONS_"):
            os.environ[name] = ""
            tell({"warn": f"{name} is empty for this run, to keep it off that database."})


def keep_requests_to(hosts: list[str], settings: Settings) -> None:
    """Besides those, a run may reach this machine, a model, Phoenix, and a proxy on the way."""
    urls = [LATER, settings.phoenix_url, *settings.endpoints.urls, *getproxies().values()]
    urls += [value for name, value in os.environ.items() if re.fullmatch(_OURS, name)]
    allowed = {*hosts, *(urlsplit(url).hostname for url in urls)}

    def check(host: str | bytes | None) -> None:
        host = os.fsdecode(host or "localhost").lower()
        is_ours = f".{host}".endswith(_HUB) or is_loopback(
            f"//[{host}]" if ":" in host else f"//{host}"
        )
        if not (is_ours or host in allowed):
            _refuse(f"reach {host}. Give that tool a stub, or add --allow {host}")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "socket.getaddrinfo" | "socket.gethostbyname", (host, *_):
                check(host)
            case "http.client.send", (_, bytes(data)) if found := _BY_PROXY.match(data):
                check(found[1])

    def sending(send: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if model_call_in(request):  # the script may have a provider's URL of its own
            allowed.add(request.url.host)
        check(request.url.host)
        return send(*args, **kwargs)

    sys.addaudithook(audit)
    patch("a script under test stays off other machines", sending)


def keep_writes_in(throwaway: Path, settings: Settings) -> None:
    caches = (settings.cache, platformdirs.user_cache_path(), Path.home() / ".cache")
    allowed = [path.resolve() for path in (throwaway, settings.home, *caches)]

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        for name in _changed_by(event, arguments):
            if isinstance(name, int) or name == os.devnull:
                continue
            path = Path(os.fsdecode(name)).resolve()
            if "__pycache__" not in path.parts and not any(map(path.is_relative_to, allowed)):
                _refuse(f"change {path}. Keep data beside the script, or open it read-only")

    def connecting(connect: Callable[..., Any], dialect: Any, args: Any, kwargs: Any) -> Any:
        if getattr(dialect, "name", "") != "sqlite":
            _refuse("use a database server. Give it an SQLite file beside the script")
        return connect(*args, **kwargs)

    sys.addaudithook(audit)
    patch("a script under test stays off database servers", connecting)


def _refuse(what: str) -> NoReturn:
    """It is said too, because the script may well catch the error."""
    tell({"warn": (problem := f"A trial run may not {what}.")})
    raise PermissionError(problem)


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
