"""Runs a turn, and keeps its state in the database, where any worker can show it or stop it."""

import json
import logging
import os
import threading
import time
from contextlib import suppress
from uuid import uuid4

from agno.agent import Agent
from agno.db.base import BaseDb
from agno.run import agent as events
from sqlalchemy import Update, select, update
from sqlalchemy.exc import IntegrityError, OperationalError

from assistant import mask_cards, printable
from tables import Session, Turn

LONGEST = 2000  # characters in a message
MOST_MODEL_CALLS = 6  # in a turn. Agno's tool_call_limit refuses more tools, but does not end it.
SILENT_SECONDS = 20  # a turn that has not been saved for this long has lost its worker
STOPPED = "You stopped this reply."
LOST = "This reply was interrupted. Please ask again."
FAILED = "The assistant could not answer. Please try again, or start a new conversation."


class RefusedError(Exception):
    """A message that was not taken. The text is for the customer."""


def conversations_of(customer: str) -> list[Turn]:
    """The first turn of each, the latest first."""
    with Session() as session:
        firsts = select(Turn).filter_by(customer=customer, number=1)
        return list(session.scalars(firsts.order_by(Turn.alive_at.desc())))


def history(customer: str, conversation: str) -> list[Turn]:
    with Session.begin() as session:
        query = select(Turn).filter_by(customer=customer, conversation=conversation)
        turns = list(session.scalars(query.order_by(Turn.number)))
        for turn in turns:
            if turn.running and turn.alive_at < time.time() - SILENT_SECONDS:
                session.execute(if_running(turn).values(running=False, problem=LOST))
        return turns


def begin(customer: str, conversation: str, number: int, text: str) -> Turn | None:
    """Every message comes in here. Returns None for one that is already in: a retry.

    Cards are masked now, before anything is stored, traced or sent. An Agno guardrail would be too
    late, as the trace has the message before the guardrail runs.
    """
    text = printable(text).strip()
    if not 0 < len(text) <= LONGEST:
        raise RefusedError(f"A message needs 1 to {LONGEST} characters.")
    turn = Turn(customer=customer, conversation=conversation, number=number, said=mask_cards(text))
    earlier = history(customer, conversation)
    if number == len(earlier) + 1 and not any(each.running for each in earlier):
        try:
            with Session.begin() as session:
                session.add(turn)
            return turn
        except IntegrityError:  # another worker took this number a moment ago
            earlier = history(customer, conversation)
    if any((each.number, each.said) == (number, turn.said) for each in earlier):
        return None
    raise RefusedError("Another message came first. Read its reply, then send yours again.")


def stop(customer: str, conversation: str) -> None:
    running = update(Turn).filter_by(customer=customer, conversation=conversation, running=True)
    with Session.begin() as session:
        session.execute(running.values(running=False, problem=STOPPED))


def answer(agent: Agent, turn: Turn) -> None:
    """Fills in the turn's reply, or its problem."""
    run_id, finished = str(uuid4()), threading.Event()

    def keep_saving() -> None:
        while not finished.wait(0.3):
            with suppress(OperationalError):  # a busy database gets the next try
                if not save(turn):
                    agent.cancel_run(run_id)

    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        turn.problem = run(agent.deep_copy(), run_id, turn)  # turns at once share no agent
    except Exception as error:
        turn.problem = failed(str(error))
    finally:
        finished.set()
        saver.join()
    with Session.begin() as session:  # even over a Stop that came too late: this is what happened
        turn.running, turn.reply = False, turn.reply.strip()
        session.merge(turn)


def run(agent: Agent, run_id: str, turn: Turn) -> str:
    """Returns what went wrong, if anything. Agno does not raise: it sends an event."""
    problem, model_calls = "", 0
    for event in agent.run(
        turn.said,
        run_id=run_id,
        user_id=turn.customer,
        session_id=f"{turn.customer}/{turn.conversation}",  # so no two customers can share one
        stream=True,
        stream_events=True,
    ):
        match event:
            case events.RunContentEvent(content=str(words)):
                turn.reply += printable(words)
            case events.ModelRequestCompletedEvent():
                model_calls += 1
                if is_stopped(turn):  # look now, before a tool runs or the reply is kept
                    agent.cancel_run(run_id)
            case events.ModelRequestStartedEvent() if model_calls == MOST_MODEL_CALLS:
                return failed(f"no answer after {model_calls} calls to the model")
            case events.ToolCallCompletedEvent(tool=tool) if tool and tool.tool_call_error:
                logging.warning("%s failed: %r", tool.tool_name, tool.result)  # the model is told
            case events.ToolCallCompletedEvent(tool=tool) if tool:
                turn.steps = [*turn.steps, str(tool.tool_name)]
                turn.reply += "\n\n"
                if tool.tool_name == "search_help":
                    found = json.loads(str(tool.result))
                    turn.sources = turn.sources | {each["source"]: each["link"] for each in found}
            case events.RunCancelledEvent():
                problem = STOPPED
            case events.RunErrorEvent(error_type="output_check_error"):
                problem = str(event.content)
            case events.RunErrorEvent():
                problem = failed(str(event.content))
    assert isinstance(agent.db, BaseDb)
    if not problem and not agent.db.get_run(run_id):
        return failed("Agno could not save the run")  # which it only logs
    return problem


def failed(cause: str) -> str:
    """The cause is for your log. A customer can do nothing with it."""
    if key := os.getenv("OPENAI_API_KEY"):
        cause = cause.replace(key, "[key]")
    logging.error("A turn failed: %s", printable(cause))
    return FAILED


def save(turn: Turn) -> bool:
    """Save the reply so far. Returns False if the turn has been stopped."""
    so_far = if_running(turn).values(reply=turn.reply, steps=turn.steps, sources=turn.sources)
    with Session.begin() as session:
        return bool(session.scalar(so_far.values(alive_at=time.time()).returning(Turn.number)))


def is_stopped(turn: Turn) -> bool:
    with Session() as session:
        return not session.scalar(select(Turn.running).filter_by(**key_of(turn)))


def if_running(turn: Turn) -> Update:
    return update(Turn).filter_by(**key_of(turn), running=True)


def key_of(turn: Turn) -> dict[str, str | int]:
    return {"customer": turn.customer, "conversation": turn.conversation, "number": turn.number}
