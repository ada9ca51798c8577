"""Stores each distinct message once, so that the log grows with a chat and not with its square.

A list is its last item and a pointer to the list before it. So a request that repeats the last one
and adds two messages takes two rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
import json
from typing import Any

from agent_lessons.storage.connection import Connection

_WALK = """
WITH RECURSIVE walk(depth, previous, text_id) AS (
    SELECT 0, previous, text_id FROM lessons_lists WHERE id = ?
    UNION ALL
    SELECT depth + 1, l.previous, l.text_id FROM lessons_lists l JOIN walk ON l.id = walk.previous)
SELECT (SELECT value FROM lessons_texts WHERE id = walk.text_id) FROM walk ORDER BY depth DESC
"""


@dataclass(frozen=True)
class SharedTexts:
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
