"""Runs a lesson's web app on loopback, with the chat page, and says how to reach it."""

import asyncio
from contextlib import suppress
from pathlib import Path
import re
import secrets
import shlex
import socket
from types import FrameType
from urllib.parse import parse_qsl, urlencode

from agent_lessons import console
from agent_lessons.agno_support import served
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.services.chat_page import ChatPage, page
from agent_lessons.settings import make_folder
from agent_lessons.text import printable
from fastapi import FastAPI
from filelock import FileLock
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
import uvicorn

GRACE_SECONDS = 3  # for the turns in progress, once the server is told to stop
DEFAULT_PORT = "8000"


def key_in(home: Path) -> str:
    file = make_folder(home / "run") / "server.key"
    with FileLock(file.with_suffix(".lock")):  # two workers must agree on it
        file.touch(mode=0o600)
        if not (key := file.read_text(encoding="ascii", errors="ignore").strip()):
            file.write_text(key := secrets.token_hex(16), encoding="ascii")
    return key


def serve(
    app: FastAPI, chat: ChatPage, port: str | None, whose: dict[str, str], example: str
) -> None:
    """`whose` is the user, and any session, that the printed link opens."""
    chat.add_routes(app)
    with _listening(DEFAULT_PORT if port is None else port) as listener:
        url, agent = f"http://127.0.0.1:{listener.getsockname()[1]}", chat.agent.id
        fields = {"user_id": whose["user"], "session_id": whose.get("session", "first")}
        fields |= {"message": example, "stream": "false"}
        curl = ["curl", f"{url}/agents/{agent}/runs", "-H", f"Authorization: Bearer {chat.key}"]
        curl += [word for pair in fields.items() for word in ("--form-string", "=".join(pair))]
        # A browser never sends what follows the #, so the key reaches only the page's script.
        link = f"{url}/chat#{urlencode({'key': chat.key, 'agent': agent, **whose})}"
        print(printable(f"\n{shlex.join(curl)}\n\nOr chat at {link}\n"), flush=True)
        console.note("Ctrl-C stops the server.")
        config = uvicorn.Config(
            _in_front(app, chat), log_level="error", timeout_graceful_shutdown=2 * GRACE_SECONDS
        )
        with suppress(KeyboardInterrupt):
            _Server(config).run([listener])


class _Server(uvicorn.Server):
    """Left to itself, uvicorn cancels the requests that are open, each with a traceback."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(served.end_all(GRACE_SECONDS), super().shutdown(sockets))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self.force_exit = False  # a second Ctrl-C would do the same, to save a few seconds


def _listening(port: str) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", int(port)), backlog=256)
    except (ValueError, OverflowError):
        raise UsageError("--port must be a whole number up to 65535. Correct it.") from None
    except OSError:
        raise UsageError(
            f"Port {port} is in use, or reserved. Choose another with --port."
        ) from None


def _in_front(app: FastAPI, chat: ChatPage) -> ASGIApp:
    """The page holds no data, so it is the one thing that needs no key."""
    html = page()

    async def front(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
        elif (scope["method"], scope["path"]) == ("GET", "/chat"):
            await html(scope, receive, send)
        else:
            with suppress(asyncio.CancelledError):  # the server stops, and a caller is stalling
                await _with_true_status(app, await _with_session_id(scope, chat), receive, send)

    return front


async def _with_session_id(scope: Scope, chat: ChatPage) -> Scope:
    """A session that was made by its name and its user can be read by the same two."""
    query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
    in_path = re.fullmatch("/sessions/([^/]+)(.*)", scope["path"])
    if not (name := in_path[1] if in_path else query.get("session_id")) or not chat.agent.db:
        return scope
    if "user_id" not in query:
        hint = "That was not found. To give a session by its name, add user_id to the query."
        return {**scope, "if_not_found": hint}
    with suppress(LessonError):  # AgentOS will say what is wrong
        key = served.session_of(chat.lesson, query["user_id"], name).id
        if await asyncio.to_thread(chat.agent.db.get_session, key, runs_limit=1):
            if in_path:
                return {**scope, "path": f"/sessions/{key}{in_path[2]}"}
            return {**scope, "query_string": urlencode(query | {"session_id": key}).encode()}
    return scope


async def _with_true_status(app: FastAPI, scope: Scope, receive: Receive, send: Send) -> None:
    """AgentOS sends a stream's 200 before it calls the agent, so hold it for the first event."""
    start: Message = {}
    answer = None

    async def pass_on(message: Message) -> None:
        nonlocal start, answer
        if message["type"] == "http.response.start":
            start = message
            return
        if start:
            if refusal := served.refusal_in(bytes(message.get("body", b""))):
                answer = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            elif start["status"] == 404 and "if_not_found" in scope:
                answer = JSONResponse({"detail": scope["if_not_found"]}, 404)
            else:
                await send(start)
            start = {}
        if not answer:
            await send(message)

    await app(scope, receive, pass_on)
    if answer:
        await answer(scope, receive, send)
