"""Says why a turn failed: the cause, and the next step."""

from collections.abc import Iterator
from pathlib import Path
import traceback

from agent_lessons.kit.errors import LessonError
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.text import one_line, redacted

CANCELLED = "Cancelled. The turn is not kept."
_SDKS = ("openai", "anthropic", "litellm", "agno", "httpx", "httpx2")


def is_cancellation(failure: BaseException) -> bool:
    return not isinstance(failure, Exception) or isinstance(failure, BrokenPipeError)


def explain(turn: OpenTurn, lesson_file: Path | None = None) -> str:
    if not turn.failure:
        return ""
    if is_cancellation(turn.failure):
        problem = "Cancelled." if turn.effects else CANCELLED
    else:
        problem = _problem(turn, turn.failure, lesson_file)
    return redacted(" ".join([problem, *_effects(turn)]), words_too=True)


def _effects(turn: OpenTurn) -> Iterator[str]:
    """A failure takes back no tool, and the learner must not think that it has."""
    ran = dict.fromkeys(one_line(effect.call, 100) for effect in turn.effects if effect.finished)
    if ran:
        yield f"Only the reply failed: {', '.join(ran)} did run."
    for effect in turn.effects:
        if not effect.finished:
            yield f"{one_line(effect.call, 100)} was cut off, and may or may not have run."
    if turn.resumable:
        yield "The history has that, and --continue carries on."
    elif turn.effects and all(effect.kept for effect in turn.effects):
        yield "The history has that, so the model will know."
    elif turn.effects:
        yield "No history has that, so the model will not know."


def _problem(turn: OpenTurn, failure: BaseException, lesson_file: Path | None) -> str:
    causes = _causes(failure)
    if ours := next((cause for cause in causes if isinstance(cause, LessonError)), None):
        return str(ours)
    # Not always the last call's: another may have been running beside it.
    refusal = next((made.call.error for made in reversed(turn.calls) if made.call.error), "")
    if refusal and type(failure).__module__.partition(".")[0] in _SDKS:
        return refusal  # the SDK's error has lost the server's words, and the record has not
    return _unexpected(causes[-1], lesson_file)


def _unexpected(error: BaseException, lesson_file: Path | None) -> str:
    """Most often, a slip in an edited lesson."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == lesson_file]
    place = f" at {lesson_file.name}, line {lines[-1]}" if lines and lesson_file else ""
    return (
        f"{type(error).__name__}{place}: {one_line(str(error), 200).rstrip('.')}. "
        "Correct that, or run `lessons doctor` if you have not changed the lesson."
    )


def _causes(error: BaseException) -> list[BaseException]:
    """Agno and litellm wrap the SDK's error, which wraps the HTTP client's."""
    chain = [error]
    for link in chain:
        chain += [c for c in (link.__cause__, link.__context__) if c and c not in chain]
    return chain
