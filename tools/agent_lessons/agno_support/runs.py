"""What happens as any Agno run begins or goes on in a turn, whichever code has started it."""

from collections.abc import Callable
import sys
from typing import Any

from agent_lessons.agno_support import messages
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.patches import patch
from agent_lessons.record.open_turn import OpenTurn, current_turn, fail_the_turn


def install() -> None:
    patch("a run begins", _begin)
    patch("a run goes on", _go_on)
    patch("a tool sees the messages of a run that goes on", _share_messages)
    patch("a hook's failure fails the turn", _hook_failed)
    messages.install()


def _begin(run: Callable[..., Any], agent: Any, args: Any, options: Any) -> Any:
    if (turn := current_turn()) and turn.session:
        for step in _parts(agent):
            _refuse_nested_reviews(step)
        if agent.session_id in turn.session.earlier_ids:  # it was set before /new
            agent.session_id = turn.session.id
        if options.get("session_id") in turn.session.earlier_ids:
            options["session_id"] = turn.session.id
        session_id = options.get("session_id") or agent.session_id
        if agent.db and session_id not in turn.loaded:
            _before_loading(turn, agent, session_id)
    return run(*args, **options)


def _refuse_nested_reviews(step: Any) -> None:
    """Agno pauses only for a workflow's own steps. One inside them runs, and nobody is asked."""
    for inner in _parts(step):
        review = getattr(inner, "human_review", None)
        if review and (review.requires_confirmation or review.requires_user_input):
            raise TurnFailed(
                f"The step {inner.name} wants a person's review, but it is inside another step, "
                "where Agno would run it unasked. Nothing ran. Make it a step of the workflow."
            )
        _refuse_nested_reviews(inner)


def _parts(step: Any) -> list[Any]:
    lists = (getattr(step, name, None) for name in ("steps", "else_steps", "choices"))
    return [part for parts in lists if isinstance(parts, list) for part in parts]


def _before_loading(turn: OpenTurn, agent: Any, session_id: str | None) -> None:
    from agent_lessons.agno_support import effects
    from agno.run import RunStatus

    reads_it_all = ("enable_session_summaries", "read_chat_history", "compaction", "steps")
    window = 0 if any(getattr(agent, n, None) for n in reads_it_all) else agent.num_history_runs
    turn.runs_to_load = window if window and window < 1000 else None
    if session_id and effects.is_stored(agent):
        # A paused run is in no history, and its approval would still count after this message.
        statuses = (
            [RunStatus.paused]
            if agent.checkpoint == "tool-batch"
            else [RunStatus.paused, RunStatus.running]
        )
        for run in effects.close_abandoned(agent.db, session_id, statuses):
            turn.notes += effects.what_is_unsure(run)


def _go_on(go_on: Callable[..., Any], agent: Any, args: Any, options: Any) -> Any:
    from agent_lessons.agno_support import effects

    given = args[0] if args else options.get("run_response")
    run_id = given.run_id if given else options.get("run_id")
    if (turn := current_turn()) and run_id and effects.is_stored(agent):
        effects.before_continuing(turn, agent.db, run_id, given, bool(options.get("requirements")))
    return go_on(*args, **options)


def _share_messages(run_tools: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """Agno's async code forgets to, and a call cannot be saved without the messages before it."""
    for tool in options["tools"]:
        if context := getattr(tool, "_run_context", None):
            context.messages = options["run_messages"].messages
    return run_tools(*args, **options)


def _hook_failed(log: Callable[..., None], _: Any, args: Any, options: Any) -> None:
    """Agno catches what a hook raises, logs it, and calls the run completed."""
    if error := sys.exception():
        fail_the_turn(error)
    log(*args, **options)
