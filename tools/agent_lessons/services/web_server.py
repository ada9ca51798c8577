"""Runs a lesson's web app on loopback, with the chat page, and says how to reach it."""

from contextlib import suppress
from pathlib import Path
import secrets
import shlex
import socket
from urllib.parse import urlencode

from agent_lessons import console
from agent_lessons.errors import UsageError
from agent_lessons.settings import make_folder
from agent_lessons.text import printable
from fastapi import FastAPI
from filelock import FileLock
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send
import uvicorn

PAGE = Path(__file__).parents[1] / "content" / "chat.html"
DEFAULT_PORT = "8000"


def key_in(home: Path) -> str:
    file = make_folder(home / "run") / "server.key"
    with FileLock(file.with_suffix(".lock")):  # two workers must agree on it
        file.touch(mode=0o600)
        if not (key := file.read_text(encoding="ascii", errors="ignore").strip()):
            file.write_text(key := secrets.token_hex(16), encoding="ascii")
    return key


def serve(app: FastAPI, port: str | None, key: str, agent: str, user: str, example: str) -> None:
    with _listening(DEFAULT_PORT if port is None else port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        fields = {"user_id": user, "session_id": "first", "message": example, "stream": "false"}
        curl = ["curl", f"{url}/agents/{agent}/runs", "-H", f"Authorization: Bearer {key}"]
        curl += [word for pair in fields.items() for word in ("--form-string", "=".join(pair))]
        # A browser never sends what follows the #, so the key reaches only the page's script.
        link = f"{url}/chat#{urlencode({'key': key, 'agent': agent, 'user': user})}"
        print(printable(f"\n{shlex.join(curl)}\n\nOr chat at {link}\n"), flush=True)
        console.note("Ctrl-C stops the server.")
        config = uvicorn.Config(_with_page(app), log_level="error", timeout_graceful_shutdown=3)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(port: str) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", int(port)), backlog=256)
    except (ValueError, OverflowError):
        raise UsageError("--port must be a whole number up to 65535. Correct it.") from None
    except OSError:
        raise UsageError(
            f"Port {port} is in use, or reserved. Choose another with --port."
        ) from None


def _with_page(app: FastAPI) -> ASGIApp:
    """The page holds no data, so it is the one thing that needs no key."""
    page = HTMLResponse(PAGE.read_bytes(), headers={"X-Frame-Options": "DENY"})

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        wanted = (scope.get("method"), scope.get("path")) == ("GET", "/chat")
        await (page if wanted else app)(scope, receive, send)

    return either
