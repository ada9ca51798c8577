"""The log of every turn. It only observes: no lesson sends anything in it to a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from difflib import SequenceMatcher
from hashlib import blake2b
from itertools import takewhile
import json
from pathlib import Path
import re
from typing import Any, NamedTuple

from agent_lessons.kit.errors import UsageError
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json, Message, Step, ToolCall, Turn
from agent_lessons.record.session import session_id
from agent_lessons.settings import Settings
from agent_lessons.storage import migration
from agent_lessons.storage.connection import Connection, connect, sqlite_file
from agent_lessons.text import one_line, storable

_WRITE_WAIT_SECONDS = 3
_COLUMNS = "id, began, lesson, user_id, session, said, reply, error"
_FROM_REQUEST = ("messages", "tools", "parameters", "model", "request")
_WALK = """
WITH RECURSIVE walk(depth, previous, text_id) AS (
    SELECT 0, previous, text_id FROM lessons_lists WHERE id = ?
    UNION ALL
    SELECT depth + 1, l.previous, l.text_id FROM lessons_lists l JOIN walk ON l.id = walk.previous)
SELECT (SELECT value FROM lessons_texts WHERE id = walk.text_id) FROM walk ORDER BY depth DESC
"""


class Entry(NamedTuple):
    """A turn without its calls. These are the fields of `lessons log --json`."""

    id: str
    time: str
    lesson: str
    user: str
    session: str
    said: str
    reply: str
    error: str


@dataclass(frozen=True)
class TurnLog:
    settings: Settings

    def add(self, turn: Turn, file: Path | None = None) -> None:
        with connect(self.settings, _WRITE_WAIT_SECONDS) as connection:
            migration.add_the_log(connection)
            texts = SharedTexts(connection, session_id(turn.lesson, turn.user, ""))
            record = {name: getattr(turn, name) for name in ("seconds", "link", "notes")}
            record |= {"reply_call": turn.reply_call, "steps": list(map(asdict, turn.steps))}
            record["calls"] = [_packed(call, texts) for call in turn.calls]
            words = [turn.lesson, turn.user, turn.session, str(file or "")]
            words += [turn.said, turn.reply, turn.error, json.dumps(record)]
            row = [turn.trace_id, datetime.fromisoformat(turn.time).timestamp()]
            sql = "INSERT INTO lessons_turns VALUES (?,?,?,?,?,?,?,?,?,?)"
            connection.execute(sql, [*row, *map(storable, words)])

    def entries(self, limit: int | None = None, **only: str | None) -> list[Entry]:
        """Newest first. `only` has values for the columns lesson, user_id and session."""
        return [_entry(row) for row in self._select(_COLUMNS, limit, only)]

    def last_file(self, lesson: str, user: str) -> str:
        rows = self._select("file", 1, {"lesson": lesson, "user_id": user})
        return str(rows[0][0]) if rows else ""

    def find(self, wanted: str, user: str | None = None) -> Turn:
        """By the start of its id, or "last"."""
        prefix = "" if wanted == "last" else wanted.strip().lower().rpartition("/")[2]
        if wanted == "last":
            found = self.entries(1, user_id=user)
        elif re.fullmatch("[0-9a-z]+", prefix):
            only = {"user_id": user, "id >": prefix, "id <": prefix.ljust(33, "z")}
            found = [_entry(row) for row in self._select(_COLUMNS, 6, only)]
        else:
            found = []
        if len(found) == 1:
            return self.turn(found[0])
        if found:
            raise UsageError(f"{wanted} is the start of several ids. Type more:{_listed(found)}")
        if not (recent := self.entries(1000, user_id=user)):
            raise UsageError("No turn is saved yet. Run a lesson, and say something.")
        recent.sort(key=lambda e: -SequenceMatcher(a=e.id[: len(prefix)], b=prefix[:32]).ratio())
        raise UsageError(f"No saved turn has the id {wanted}. The nearest:{_listed(recent[:3])}")

    def turn(self, entry: Entry) -> Turn:
        with connect(self.settings) as connection:
            query = "SELECT record FROM lessons_turns WHERE id = ?"
            row = connection.execute(query, [entry.id]).fetchone()
            record = json.loads(row[0]) if row else {}
            texts = SharedTexts(connection, "")
            record["calls"] = tuple(_unpacked(call, texts) for call in record.get("calls", ()))
        record["steps"] = tuple(Step(**step) for step in record.get("steps", ()))
        record["notes"] = tuple(record.get("notes", ()))
        fields = entry._asdict()
        return Turn(trace_id=fields.pop("id"), **fields, **record)

    def counts(self) -> list[tuple[str, str, int]]:
        """How many turns each user has in each lesson."""
        query = "SELECT lesson, user_id, count(*) FROM lessons_turns GROUP BY lesson, user_id"
        with self._reading() as connection:
            return list(connection.execute(query)) if connection else []

    def remove(self, owners: list[tuple[str, str]]) -> None:
        """Every turn of each lesson and user."""
        sql = "DELETE FROM lessons_turns WHERE lesson = ? AND user_id = ?"
        with connect(self.settings) as connection:
            for lesson, user in owners:
                connection.execute(sql, [lesson, user])
                SharedTexts(connection, session_id(lesson, user, "")).remove_all()

    def _select(self, columns: str, limit: int | None, only: dict[str, str | None]) -> list[Any]:
        given = {name: storable(value) for name, value in only.items() if value is not None}
        where = "".join(f" AND {name}= ?" for name in given)
        order = "id" if "id >" in given else "began DESC"
        query = f"SELECT {columns} FROM lessons_turns WHERE 1=1{where} ORDER BY {order}"
        query += f" LIMIT {limit:d}" if limit else ""
        with self._reading() as connection:
            return list(connection.execute(query, list(given.values()))) if connection else []

    @contextmanager
    def _reading(self) -> Iterator[Connection | None]:
        """None if there is no database yet: looking creates none."""
        if (file := sqlite_file(self.settings)) and not file.exists():
            yield None
            return
        with connect(self.settings, _WRITE_WAIT_SECONDS) as connection:
            migration.add_the_log(connection)
            yield connection


@dataclass(frozen=True)
class SharedTexts:
    """Stores each distinct message once, so that the log grows with a chat and not with its square.

    A list is its last item and a pointer to the list before it. So a request that repeats the last
    one and adds two messages takes two rows.
    """

    connection: Connection
    owner: str  # a lesson and a user. Nothing is shared beyond them, so a reset can take it all.

    def put(self, values: Sequence[object]) -> str:
        """Store a list of JSON values, and return its id."""
        rows, list_id = [], ""
        for text in map(json.dumps, values):
            text_id, previous = self._digest(text), list_id
            list_id = self._digest(previous + text_id)
            rows.append((list_id, previous, text_id, text))
        for row_id, previous, text_id, text in reversed(rows):
            if not self._insert("lessons_lists", row_id, self.owner, previous, text_id):
                break  # it is there, and so is all that comes before it
            self._insert("lessons_texts", text_id, self.owner, text)
        return list_id

    def get(self, list_id: str) -> list[Any]:
        return [json.loads(text) for (text,) in self.connection.execute(_WALK, [list_id])]

    def remove_all(self) -> None:
        for table in ("lessons_lists", "lessons_texts"):
            self.connection.execute(f"DELETE FROM {table} WHERE owner = ?", [self.owner])

    def _insert(self, table: str, *row: str) -> bool:
        sql = f"INSERT INTO {table} VALUES ({','.join('?' * len(row))}) ON CONFLICT DO NOTHING"
        return bool(self.connection.execute(sql, row).rowcount)

    def _digest(self, text: str) -> str:
        return blake2b(f"{self.owner}\n{text}".encode(), digest_size=12).hexdigest()


def _entry(row: Any) -> Entry:
    return Entry(row[0], datetime.fromtimestamp(row[1]).astimezone().isoformat(), *row[2:])


def _listed(entries: list[Entry]) -> str:
    return "".join(f"\n  {e.id[:12]}  {e.lesson}  {one_line(e.said, 40)}" for e in entries)


def _packed(call: Call, texts: SharedTexts) -> Json:
    """The system prompt is a list of its own: it may change while the history only grows."""
    field = bodies.list_field(call.request)
    listed = call.request[field] if isinstance(call.request[field], list) else []
    prompt = list(takewhile(lambda entry: entry.get("role") in ("system", "developer"), listed))
    rest: Json = call.request | ({field: []} if listed else {})
    packed = {name: value for name, value in vars(call).items() if name not in _FROM_REQUEST}
    return packed | {
        "request": [texts.put(part) for part in ([rest], prompt, listed[len(prompt) :])],
        "new": [index for index, message in enumerate(call.messages) if message.mark == "new"],
        "dropped": texts.put([(m.role, m.content, m.tool_calls) for m in call.dropped]),
        "reply": (call.reply.role, call.reply.content, call.reply.tool_calls),
    }


def _unpacked(packed: Json, texts: SharedTexts) -> Call:
    [request], prompt, history = map(texts.get, packed.pop("request"))
    request |= {bodies.list_field(request): prompt + history} if prompt or history else {}
    call, new = bodies.call_of(request, ""), set(packed.pop("new"))
    packed.pop("turns_trimmed", None)  # in older rows, whose mends say the same in words
    role, content, calls = packed["reply"]
    packed["reply"], packed["mends"] = (
        Message(role, content, tuple(map(ToolCall, calls))),
        tuple(packed["mends"]),
    )
    dropped = texts.get(packed["dropped"])
    packed["dropped"] = tuple(
        Message(r, c, tuple(map(ToolCall, t)), "dropped") for r, c, t in dropped
    )
    marked = (m if i in new else replace(m, mark="replayed") for i, m in enumerate(call.messages))
    return replace(call, messages=tuple(marked), **packed)
