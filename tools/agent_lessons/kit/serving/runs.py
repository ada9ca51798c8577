"""A run's row in Agno's database, which is all that two workers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
import json
import time
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from agno.agent import Agent
from agno.run import RunStatus
from agno.run.agent import RunInput, RunOutput
from agno.session import AgentSession
from fastapi import HTTPException
from sqlalchemy import JSON, column, table, update

from ..agents import REFUSAL


def names_in(session_id: str) -> tuple[str, str]:
    """The user and the session's name, from an id of the form `lesson:user:name`."""
    _, user, name = map(unquote, session_id.split(":"))
    return user, name


def runs_of(db: Any, session_id: str) -> list[RunOutput]:
    """Oldest first. Other lessons share the database, and their runs are not ours to serve."""
    return list(db.get_runs(session_id=session_id, agent_id="assistant"))


def as_json(run: RunOutput) -> dict[str, Any]:
    said = run.input.input_content_string() if run.input else ""
    when = datetime.fromtimestamp(run.created_at, UTC)
    return run.to_dict() | {"run_input": said, "created_at": when}


def begin(agent: Agent, message: str, session_id: str) -> RunOutput:
    """Agno stores a run when it ends. Store it now too, so that a crash loses no message."""
    db: Any = agent.db
    user, _ = names_in(session_id)
    if not db.get_session(session_id, runs_limit=1):
        session = AgentSession(session_id, agent.id, user_id=user, created_at=int(time.time()))
        db.upsert_session(replace(session, session_data={}))
    run = RunOutput(str(uuid4()), agent.id, session_id=session_id, user_id=user)
    run.input = RunInput(message)
    db.upsert_run(run, session_id, user)
    return run


@contextmanager
def changing(db: Any, run_id: str | None) -> Iterator[RunOutput]:
    """Read a run, and save what the block does to it, in one transaction. If it raises, save none.

    The read is an UPDATE, so a second worker waits here, and then sees what the first one saved.
    """
    runs = table(
        db.runs_table_name,
        column("run_id"),
        column("status"),
        column("updated_at"),
        column("run_data", JSON),
        schema=getattr(db, "db_schema", None),  # only PostgreSQL has one
    )
    row = update(runs).where(runs.c.run_id == run_id).values(updated_at=int(time.time()))
    with db.db_engine.begin() as connection:
        run = RunOutput.from_dict(connection.scalar(row.returning(runs.c.run_data)))
        yield run
        # Agno puts a running run in the history, and no server takes a call that has no result.
        saved = replace(run, messages=None) if run.status == RunStatus.running else run
        connection.execute(row.values(status=saved.status.value, run_data=saved.to_dict()))


def answer(paused: RunOutput, answers: dict[str, bool]) -> str:
    """Give each waiting call its yes or no, by its id. Returns the same in words, for the trace."""
    said = []
    for call in paused.tools_requiring_confirmation:
        if call.tool_call_id not in answers:  # it may be an old answer, to an earlier pause
            raise HTTPException(409, "That run is waiting for another call. Read its `tools`.")
        call.confirmed = answers[call.tool_call_id]
        call.confirmation_note = None if call.confirmed else REFUSAL
        arguments = [f"{name}={json.dumps(v)}" for name, v in (call.tool_args or {}).items()]
        word = "Approved" if call.confirmed else "Refused"
        said.append(f"{word} {call.tool_name}({', '.join(arguments)})")
    paused.requirements = None  # a second copy of the calls, which would still say "waiting"
    return "; ".join(said)
