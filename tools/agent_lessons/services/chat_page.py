"""What a served lesson's page shows. The page keeps nothing, so a reload or a new tab agrees."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
import secrets
from typing import Annotated, Any

from agent_lessons.agno_support import effects, served
from agent_lessons.agno_support.runner import REFUSAL
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Json
from agent_lessons.record.session import Session, new_name
from agent_lessons.settings import checked_name
from agent_lessons.storage.log import Entry, TurnLog
from agent_lessons.storage.store import Store
from agent_lessons.text import one_line
from agno.run import RunStatus
from agno.run.agent import RunOutput
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import HTMLResponse
from markdown_it import MarkdownIt

PAGE = Path(__file__).parents[1] / "data" / "chat.html"
# HTML stays text. So do links and pictures, whose address could carry the conversation away.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(
    ["link", "image", "autolink", "reference"]
)

Line = tuple[str, str]  # its kind and its text, which is HTML only for a "reply"


def page() -> HTMLResponse:
    """The browser runs no script but the page's own, and asks no other server for anything."""
    html = PAGE.read_text(encoding="utf-8")
    script = html.partition('<script type="module">')[2].partition("</script>")[0]
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; connect-src 'self'; "
        "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@dataclass(frozen=True)
class ChatPage:
    agent: Any
    lesson: str
    key: str
    log: TurnLog
    store: Store | None

    def add_routes(self, app: FastAPI) -> None:
        def has_key(authorization: Annotated[str, Header()] = "") -> None:
            if not secrets.compare_digest(authorization.encode(), f"Bearer {self.key}".encode()):
                raise HTTPException(401, "The key is wrong.")

        @app.get("/chat/session", dependencies=[Depends(has_key)])
        def session(user: str, name: str = "") -> Json:
            try:
                return self._session(checked_name("The link's user", user), name)
            except LessonError as error:
                status = 400 if isinstance(error, UsageError) else 503
                raise HTTPException(status, str(error)) from None

        @app.get("/chat/live", dependencies=[Depends(has_key)])
        async def live(id: str) -> Json | None:
            return _live(_request_in(id))

    def _session(self, user: str, name: str) -> Json:
        """With no name, the user's latest."""
        if not (self.store and (db := self.agent.db)):
            raise UsageError("This page shows stored sessions. Give the agent db=lesson.db.")
        names = self.store.session_names(user)
        session = served.session_of(self.lesson, user, name or next(iter(names), new_name()))
        request = _request_in(session.id)
        effects.close_abandoned(db, session.id, [RunStatus.running])
        stored = db.get_session(session.id)
        runs = [run for run in (stored and stored.runs) or [] if not _is_its(request, run)]
        entries = self.log.entries(1000, lesson=self.lesson, user_id=user)
        first_words = {entry.session: one_line(entry.said, 60) for entry in entries}

        lines = [line for run in runs for line in _stored(run)]
        elsewhere = any(run.status == RunStatus.running for run in runs)
        if not (request or elsewhere):
            lines += self._failure(session, entries, runs)
        paused = next((run for run in reversed(runs) if run.status == RunStatus.paused), None)
        return {
            "id": session.id,
            "name": session.name,
            "sessions": [(each, first_words.get(each, each)) for each in names],
            "lines": lines,
            "approval": _approval(paused) if paused and not request else None,
            "live": _live(request),
            "elsewhere": elsewhere,
        }

    def _failure(
        self, session: Session, entries: list[Entry], runs: list[RunOutput]
    ) -> Iterator[Line]:
        """The last turn, if it failed. Agno then has nothing of it, or only its tools."""
        last = next((entry for entry in entries if entry.session == session.name), None)
        if not (last and last.error):
            return
        turn = self.log.turn(last)
        if runs and turn.link in (runs[-1].metadata or {}).get("traces", []):
            yield "error", turn.error
        elif not runs or runs[-1].created_at <= datetime.fromisoformat(turn.time).timestamp():
            yield "said", turn.said
            yield from _reply(turn.reply)
            yield from (("note", note) for note in turn.notes)
            yield "error", turn.error
            yield "trace", turn.link


def _request_in(session_id: str) -> served.Request | None:
    requests = list(served.in_progress.values())
    return next((request for request in requests if request.session.id == session_id), None)


def _is_its(request: served.Request | None, run: RunOutput) -> bool:
    return request is not None and request.run_id == run.run_id


def _live(request: served.Request | None) -> Json | None:
    if not request:
        return None
    turn = request.turn
    if request.paused:
        lines = [*_messages(request.paused), ("step", turn.said)]
    else:
        lines = [("said", turn.said)]
    lines += [("step", f"{step.label}: {step.text}") for step in turn.steps]
    return {"run_id": request.run_id, "lines": [*lines, *_reply("".join(turn.pieces or []))]}


def _stored(run: RunOutput) -> Iterator[Line]:
    yield from _messages(run)
    if run.content in (effects.STOPPED, effects.SUPERSEDED):
        yield "note", str(run.content)
    if run.status in (RunStatus.error, RunStatus.cancelled):
        yield "error", f"This run did not finish. {run.content or ''}"
    if run.status != RunStatus.running:
        yield from (("error", doubt) for doubt in effects.what_is_unsure(run))
    yield from (("note", note) for note in (run.metadata or {}).get("notes", []))
    yield from (("trace", link) for link in (run.metadata or {}).get("traces", []))


def _messages(run: RunOutput) -> Iterator[Line]:
    """Not the run's content: at a pause, that is words which the model never said."""
    own = [message for message in run.messages or [] if not message.from_history]
    calls = {result.id: call for call, result in effects.calls_in(own)}
    yield "said", run.input.input_content_string() if run.input else ""
    for message in own:
        text, call = message.get_content_string(), calls.get(message.id)
        if message.role == "assistant":
            yield from _reply(text)
        elif call and text == REFUSAL:
            yield "step", f"Refused {call}"
        elif call:
            yield "step", f"Tool: {call}"
            yield "step", f"Result: {text}"


def _reply(text: str) -> Iterator[Line]:
    if text.strip():
        yield "reply", _MARKDOWN.render(text)


def _approval(run: RunOutput) -> Json:
    tools = [each.tool_execution for each in run.active_requirements]
    return {
        "run_id": run.run_id,
        "question": f"Allow {served.waiting_calls(run)}?",
        "tools": [tool.to_dict() for tool in tools if tool],
    }
