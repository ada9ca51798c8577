"""What the log of turns costs as it grows: uv run benchmarks/saved_turns.py [size|time]"""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
import os
from pathlib import Path
import sqlite3
from statistics import median
import subprocess
import sys
import time
from unittest.mock import patch
from uuid import uuid4

from agent_lessons.settings import load_settings
from agent_lessons.storage.log import TurnLog
from overhead import lesson, scripted

LESSONS = [sys.executable, "-c", "from agent_lessons.cli.main import main; main()"]
LOG_TABLES = ("lessons_turns", "lessons_texts", "lessons_lists")


def run(command: list[str], environment: dict[str, str], lines: int = 0, first: int = 0) -> float:
    typed = "".join(f"This is line {first + n} of a long chat.\n" for n in range(lines))
    began = time.perf_counter()
    subprocess.run(command, env=environment, input=typed.encode(), capture_output=True, check=True)
    return time.perf_counter() - began


def size() -> None:
    """The bytes in the log's rows, after 100 and 1,000 real turns of lesson 10."""
    chat, sizes = [sys.executable, *lesson("10"), "--session", "long"], []
    with scripted() as (server, environment):
        server.respond = lambda _: "A short reply, of about the usual length for a chat."
        for first, lines in ((0, 100), (100, 900)):
            run(chat, environment, lines, first)
            with closing(sqlite3.connect(Path(environment["LESSONS_HOME"], "lessons.db"))) as db:
                rows = (row for name in LOG_TABLES for row in db.execute(f"SELECT * FROM {name}"))
                sizes.append(sum(len(str(value).encode()) for row in rows for value in row))
    print(
        f"The log at turn 1,000 against turn 100: {sizes[1] / sizes[0]:.1f}x ({sizes[1]:,} bytes)"
    )


def fill(environment: dict[str, str], turns: int) -> None:
    """Ten real turns, copied into sessions of their own."""
    run([sys.executable, *lesson("10")], environment, 10)
    with patch.dict(os.environ, environment, clear=True):
        log = TurnLog(load_settings())
    real = [log.turn(entry) for entry in reversed(log.entries())]
    for n in range(turns - len(real)):
        when = (datetime.now(UTC) - timedelta(minutes=n + 1)).isoformat()
        log.add(replace(real[n % 10], trace_id=uuid4().hex, session=f"s{n // 10}", time=when))


def seconds() -> None:
    with scripted() as (_, small), scripted() as (_, large):
        fill(small, 100)
        fill(large, 10_000)
        for words in (["log"], ["log", "line 7"], ["show", "last"]):
            pairs = [[run([*LESSONS, *words], home) for home in (small, large)] for _ in range(5)]
            few, many = map(median, zip(*pairs, strict=True))
            print(f"lessons {' '.join(words)}, on 10,000 turns against 100: {many / few:.2f}x")


if __name__ == "__main__":
    for name, measure in {"size": size, "time": seconds}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            measure()
