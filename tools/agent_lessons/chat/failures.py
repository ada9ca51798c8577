"""Says why a turn failed: the cause, and the next step."""

from collections.abc import Callable, Iterator
from pathlib import Path
import traceback

from agent_lessons.kit.errors import LessonError, RunFailed
from agent_lessons.record.open_turn import OpenTurn, current_turn
from agent_lessons.settings import Settings
from agent_lessons.storage import connection
from agent_lessons.text import one_line, redacted

CANCELLED = "Cancelled. The turn is not kept."
_SDKS = ("openai", "anthropic", "litellm", "agno", "httpx", "httpx2")


def is_cancellation(failure: BaseException) -> bool:
    return not isinstance(failure, Exception) or isinstance(failure, BrokenPipeError)


def explain(turn: OpenTurn, lesson_file: Path | None = None) -> str:
    if not turn.failure:
        return ""
    if not is_cancellation(turn.failure):
        problem = _problem(turn, turn.failure, lesson_file)
    else:
        problem = "Cancelled." if turn.kept else CANCELLED
    return redacted(" ".join([problem, *_what_stands(turn)]), words_too=True)


def agno_logged(
    settings: Settings | None, complain: Callable[[str], None], source: str, error: BaseException
) -> None:
    """Agno has caught an error, and will carry on. `settings` name the lesson's database."""
    if source == "database":
        cause = getattr(error, "orig", None) or error
        words = connection.explain(settings, cause) if settings else one_line(str(cause), 200)
        error = LessonError(f"This turn was not saved. {words}")
    if not (turn := current_turn()):
        if source == "database":
            complain(str(error))
    elif source == "run":  # which is for the code that started it to deal with
        turn.swallowed = error
    else:
        turn.fail(error)


def _what_stands(turn: OpenTurn) -> Iterator[str]:
    """A failure takes back no tool, and the learner must not think that it has."""
    if ran := dict.fromkeys(one_line(call, 100) for call in turn.tools_run):
        yield f"Only the reply failed: {', '.join(ran)} did run."
    for call in turn.tools_running.values():
        yield f"{one_line(call, 100)} was cut off, and may or may not have run."
    if turn.kept:
        yield "What had been done by then is saved."


def _problem(turn: OpenTurn, failure: BaseException, lesson_file: Path | None) -> str:
    causes = _causes(failure)
    # Not always the last call's: another may have been running beside it.
    refusal = next((made.call.error for made in reversed(turn.calls) if made.call.error), "")
    is_an_sdks = type(failure).__module__.partition(".")[0] in _SDKS
    ours = next((cause for cause in causes if isinstance(cause, LessonError)), None)
    if refusal and (isinstance(failure, RunFailed) or (is_an_sdks and not ours)):
        return refusal  # the SDK's error has lost the server's words, and the record has not
    if ours:
        return str(ours)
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
