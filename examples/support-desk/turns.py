"""Runs a turn, and keeps its state in the database, where any worker can show it or stop it."""

import json
import logging
import os
import time
from contextlib import suppress
from threading import Event, Thread
from uuid import uuid4

from agent_lessons.kit.cards import mask_cards
from agno.agent import Agent
from agno.db.base import BaseDb
from agno.run import agent as events
from sqlalchemy import Update, select, update
from sqlalchemy.exc import IntegrityError, OperationalError

from assistant import Model, printable
from help_pages import link_to
from tables import Session, Turn

LONGEST = 2000  # characters in a message
MOST_MODEL_CALLS = 6  # in a turn. Agno's tool_call_limit refuses more tools, but does not end it.
SILENT_SECONDS = 20  # a turn that has not been saved for this long has lost its worker
SLOW_SECONDS = 30  # after this long with no word from the model, the customer is told
SLOW = "The assistant is taking a long time to answer. You can wait, or press Stop."
STOPPED = "You stopped this reply."
LOST = "This reply was interrupted. Please ask again."
FAILED = "The assistant could not answer. Please try again, or start a new conversation."


class RefusedError(Exception):
    """A message that was not taken. The text is for the customer."""


def conversations_of(customer: str) -> list[Turn]:
    """The first turn of each, the latest first."""
    with Session() as session:
        firsts = select(Turn).filter_by(customer=customer, number=1)
        return list(session.scalars(firsts.order_by(Turn.said_at.desc())))


def history(customer: str, conversation: str) -> list[Turn]:
    with Session.begin() as session:
        query = select(Turn).filter_by(customer=customer, conversation=conversation)
        turns = list(session.scalars(query.order_by(Turn.number)))
        for turn in turns:
            if turn.running and turn.alive_at < time.time() - SILENT_SECONDS:
                session.execute(if_running(turn).values(running=False, problem=LOST))
        return turns


def sources_of(turns: list[Turn]) -> dict[str, str]:
    return {title: link for turn in turns for title, link in turn.sources.items()}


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
    run_id, finished, heard = str(uuid4()), Event(), Event()
    saver = Thread(target=watch, args=(agent, run_id, turn, heard, finished), daemon=True)
    saver.start()
    try:
        turn.problem = run(agent.deep_copy(), run_id, turn, heard)  # turns at once share no agent
    except Exception as error:
        turn.problem = failed(str(error))
    finally:
        finished.set()
        saver.join()
    with Session.begin() as session:
        if turn.problem:  # the first reason stands, but a Stop that came too late stopped nothing
            ended = select(Turn.problem).filter_by(**key_of(turn), running=False)
            turn.problem = session.scalar(ended) or turn.problem
        turn.running, turn.reply = False, turn.reply.strip()
        session.merge(turn)


def watch(agent: Agent, run_id: str, turn: Turn, heard: Event, finished: Event) -> None:
    """Save the reply as it grows. Cancel the run at a Stop, or when the model stays silent.

    The SDK's own timeout is not enough: it tries twice more, and a keep-alive starts it again.
    """
    assert isinstance(agent.model, Model) and agent.model.timeout
    heard_at = time.monotonic()
    while not finished.wait(0.3):
        if heard.is_set():
            heard.clear()
            heard_at = time.monotonic()
        silence = time.monotonic() - heard_at
        with suppress(OperationalError):  # a busy database gets the next try
            if not save(turn, problem=SLOW if silence > SLOW_SECONDS else ""):
                agent.cancel_run(run_id)
                return
            if silence > agent.model.timeout:
                cause = f"the model was silent for {silence:.0f} s. See DESK_MODEL_TIMEOUT."
                save(turn, running=False, problem=failed(cause))


def run(agent: Agent, run_id: str, turn: Turn, heard: Event) -> str:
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
        heard.set()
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
                    titles = [each["source"] for each in json.loads(str(tool.result))]
                    turn.sources = turn.sources | {each: link_to(each) for each in titles}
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


def save(turn: Turn, *, problem: str, running: bool = True) -> bool:
    """Save the reply so far. Returns False if the turn has ended already."""
    so_far = if_running(turn).values(reply=turn.reply, steps=turn.steps, sources=turn.sources)
    state = so_far.values(problem=problem, running=running, alive_at=time.time())
    with Session.begin() as session:
        return bool(session.scalar(state.returning(Turn.number)))


def is_stopped(turn: Turn) -> bool:
    with Session() as session:
        return not session.scalar(select(Turn.running).filter_by(**key_of(turn)))


def if_running(turn: Turn) -> Update:
    return update(Turn).filter_by(**key_of(turn), running=True)


def key_of(turn: Turn) -> dict[str, str | int]:
    return {"customer": turn.customer, "conversation": turn.conversation, "number": turn.number}
