"""The one place where a turn begins and ends, whether or not it is then traced and saved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from agent_lessons.patches import patch
from agent_lessons.record import tap
from agent_lessons.record.open_turn import OpenTurn, in_progress
from opentelemetry import context


@contextmanager
def opened(turn: OpenTurn) -> Iterator[OpenTurn]:
    """Each call to a model in the block, on any thread, is the turn's.

    Whatever the block raises is caught, as `turn.failure`.
    If `turn.interruption` is set afterwards, the program was asked to stop.
    """
    tap.install()
    if not turn.watched:
        reach_threads()
    token = in_progress.set(turn)
    try:
        turn.running = True
        yield turn
    except (KeyboardInterrupt, BrokenPipeError) as error:
        turn.running, turn.interruption = False, turn.interruption or error
        turn.fail(error)
    except SystemExit as error:
        turn.running, turn.interruption = False, error
        if turn.pieces is not None:  # a lesson with its own loop may leave after a whole reply
            turn.fail(error)
    except Exception as error:
        turn.running = False
        turn.fail(error)
    except BaseException as error:  # such as the cancellation of an asyncio task
        turn.running, turn.interruption = False, error
        turn.fail(error)
    finally:
        turn.settled = True
        in_progress.reset(token)


def unsaved(work: Callable[[], object]) -> OpenTurn:
    """Do it as a turn that is recorded and mended, but that no trace or log is to have."""
    with opened(turn := OpenTurn()):
        work()
    if turn.interruption:
        raise turn.interruption
    return turn


def reach_threads() -> None:
    """Python starts each thread with no context, so it would have no turn and no trace."""
    patch("a thread belongs to the turn that started it", _hand_over)


def _hand_over(method: Callable[..., Any], owner: Any, args: Any, kwargs: Any) -> Any:
    ours = in_progress.get(), context.get_current()
    if method.__name__ == "submit":
        return method(_within, *ours, partial(*args, **kwargs))
    # A pool's worker serves many turns, and is given one with each job.
    if not getattr(getattr(owner, "_target", None), "__module__", "").startswith("concurrent."):
        owner.run = partial(_within, *ours, owner.run)
    return method(*args, **kwargs)


def _within(turn: OpenTurn | None, spans: context.Context, work: Callable[[], Any]) -> Any:
    token, attached = in_progress.set(turn), context.attach(spans)
    try:
        return work()
    finally:
        context.detach(attached)
        in_progress.reset(token)
