"""An effect is never forgotten, and never repeated unasked.

Agno saves a run when it ends, and leaves a failed or paused one out of the history. So here each
call is saved before its tool runs, as of unknown outcome, and again when the result is there.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
import json
from typing import TYPE_CHECKING, Any

from agent_lessons.chat.guards import approved
from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.record.open_turn import UNKNOWN, Effect, OpenTurn, current_turn, written_call
from agno.models.message import Message
from agno.run import RunStatus
from agno.run.agent import RunInput, RunOutput
from agno.tools.function import FunctionCall
import wrapt

if TYPE_CHECKING:  # it loads SQLAlchemy, which a lesson with no database need not wait for
    from agent_lessons.agno_support.db import Careful

NOT_RUN = "This call was not run."
NOT_REPEATED = "Not run. The same call was cut off earlier, and the user did not allow another."
NOT_WAITING = "That run is not waiting for your approval. Send a new message."
STOPPED = "The turn stopped after its tools had run, so it has no reply."
SUPERSEDED = "A new message came before the approval, so the call was not run."

in_a_tool: ContextVar[bool] = ContextVar("in_a_tool", default=False)


class NotWaiting(TurnFailed):
    """The run is not there to be carried on."""


def follow(calls: Sequence[FunctionCall]) -> None:
    """The tool itself is wrapped, and not Agno's call of it, because a hook may never run it."""
    if not (turn := current_turn()):
        return
    journal = _Journal(turn)
    for call in calls:
        if (tool := call.function.entrypoint) and not call.function.name.startswith(
            "delegate_task_to_"
        ):
            call.function = copy(call.function)
            call.function.entrypoint = _Followed(tool, journal, call)


def finished(call: FunctionCall, result: Message) -> None:
    if isinstance(tool := call.function.entrypoint, _Followed):
        tool._self_journal.end(call, result)


class _Followed(wrapt.CallableObjectProxy[Callable[..., Any]]):
    """Agno reads a tool's signature, and whether it is async. A proxy keeps both."""

    def __init__(self, tool: Callable[..., Any], journal: "_Journal", call: FunctionCall) -> None:
        super().__init__(tool)
        self._self_journal, self._self_call = journal, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._self_journal.begin(self._self_call)
        token = in_a_tool.set(True)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            in_a_tool.reset(token)


@dataclass
class _Journal:
    """The calls of one reply."""

    turn: OpenTurn
    results: dict[str, Message] = field(default_factory=dict)  # by the call's id
    effects: dict[str, Effect] = field(default_factory=dict)

    def begin(self, call: FunctionCall) -> None:
        turn, name, arguments = self.turn, call.function.name, call.arguments or {}
        turn.stop_if_failed()
        history = getattr(call.function._run_context, "messages", None) or []
        may_have_run = written_call(name, arguments).casefold() in map(
            str.casefold, unknown(history)
        )
        must_ask = may_have_run and not call.function.requires_confirmation
        if must_ask and not approved(turn, name, arguments):
            raise TurnFailed(NOT_REPEATED)
        key = str(call.call_id)
        self.results[key] = _result(key, UNKNOWN)
        is_kept = self._save(call)
        if turn.failure:  # it could not be saved, or Ctrl-C came meanwhile
            del self.results[key]
            self._save(call)
            turn.stop_if_failed()
        self.effects[key] = Effect(written_call(name, arguments), kept=is_kept)
        turn.effects.append(self.effects[key])

    def end(self, call: FunctionCall, result: Message) -> None:
        self.results[str(call.call_id)] = result
        if effect := self.effects.get(str(call.call_id)):
            is_kept = self._save(call)
            effect.finished = is_kept or not effect.kept  # as the history has it

    def _save(self, call: FunctionCall) -> bool:
        agent, context = call.function._agent, call.function._run_context
        if not (agent and context and context.messages and is_stored(agent)):
            return False
        own = [m for m in context.messages if m.add_to_agent_memory and not m.from_history]
        asked = next((m.get_content_string() for m in own if m.role == "user"), "")
        run = RunOutput(
            run_id=context.run_id,
            session_id=context.session_id,
            user_id=context.user_id,
            agent_id=agent.id,
            agent_name=agent.name,
            input=RunInput(asked),
            messages=_answered(own, self.results),
            metadata=context.metadata,
            status=RunStatus.running,
        )
        db: Any = agent.db
        try:
            own_run(self.turn, db, context.run_id)
            db.keep(self.turn, run, context.session_state)
        except LessonError as error:
            self.turn.fail(error)
            return False
        if agent.checkpoint == "tool-batch":
            self.turn.resumable = True
        else:
            self.turn.undo.append(partial(_close, db, run, STOPPED))
        return True


def is_stored(agent: Any) -> bool:
    is_member = getattr(agent, "team_id", True) or agent.workflow_id
    return hasattr(agent.db, "keep") and not is_member and agent.store_tool_messages


def own_run(turn: OpenTurn, db: "Careful", run_id: str) -> None:
    """Until the turn ends, or its process dies."""
    if run_id not in turn.owned_runs:
        if not turn.held.enter_context(db.lock(run_id)):
            raise NotWaiting(
                "Another process is working on that run. Let it finish, or stop it and try again."
            )
        turn.owned_runs.add(run_id)


def before_continuing(turn: OpenTurn, db: Any, run_id: str, given: Any, answers: bool) -> None:
    """Agno carries on whatever copy of a run it is given, and would run its tools again."""
    own_run(turn, db, run_id)
    if not (stored := db.get_run(run_id)):
        return
    if given is not None and given.status in (RunStatus.paused, RunStatus.running):
        if (given.status, _length(given)) != (stored.status, _length(stored)):
            raise NotWaiting("That run has moved on in another process. Ask what is left to do.")
    elif answers and stored.status != RunStatus.paused:
        raise NotWaiting(NOT_WAITING)


def close_abandoned(db: Any, session_id: str, statuses: Sequence[RunStatus]) -> list[RunOutput]:
    """End the runs that nobody is working on, so that all their tools are in the history."""
    closed = []
    for run_id in db.run_ids(session_id, statuses):
        with db.lock(run_id) as is_free:
            if is_free and (run := db.get_run(run_id)) and run.status in statuses:
                _close(db, run, SUPERSEDED if run.status == RunStatus.paused else STOPPED)
                closed.append(run)
    return closed


def what_is_unsure(run: RunOutput) -> Iterator[str]:
    for call in unknown(run.messages or []):
        yield f"{call} was cut off, and may or may not have run. Check before you ask for it again."


def unknown(messages: Sequence[Message]) -> list[str]:
    """The calls that were cut off, less those that have since been made again."""
    cut_off: list[str] = []
    for call, result in calls_in(messages):
        if result.content == UNKNOWN:
            cut_off.append(call)
        elif not result.tool_call_error:
            cut_off = [other for other in cut_off if other.casefold() != call.casefold()]
    return cut_off


def calls_in(messages: Sequence[Message]) -> Iterator[tuple[str, Message]]:
    """Each call that has a result, and that result."""
    asked: dict[object, str] = {}
    for message in messages:
        for call in message.tool_calls or []:
            with suppress(ValueError, LookupError, AttributeError):
                arguments = json.loads(call["function"]["arguments"] or "{}")
                asked[call["id"]] = written_call(call["function"]["name"], arguments)
        if message.tool_call_id in asked:
            yield asked.pop(message.tool_call_id), message


def _close(db: "Careful", run: RunOutput, why: str) -> None:
    """Of the statuses that mean "over", Agno replays only this one."""
    messages = _answered(run.messages or [], {})
    over = replace(run, status=RunStatus.completed, content=why, messages=messages)
    db.put(replace(over, tools=None, requirements=None))


def _answered(messages: list[Message], results: Mapping[str, Message]) -> list[Message]:
    """No server takes a call that has no result."""
    asking = [n for n, message in enumerate(messages) if message.role == "assistant"]
    if not asking:
        return messages
    answered = {message.tool_call_id for message in messages[asking[-1] :]}
    waiting = (c["id"] for c in messages[asking[-1]].tool_calls or [] if c["id"] not in answered)
    return [*messages, *(results.get(key) or _result(key, NOT_RUN) for key in waiting)]


def _result(call_id: str, words: str) -> Message:
    return Message(role="tool", tool_call_id=call_id, content=words, tool_call_error=True)


def _length(run: RunOutput) -> int:
    return sum(not message.from_history for message in run.messages or [])
