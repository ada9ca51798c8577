"""Says why a turn failed: the cause, and the next step."""

from pathlib import Path
import traceback

from agent_lessons.errors import LessonError
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.text import one_line, redacted

CANCELLED = "Cancelled. The turn is not kept."
_SDKS = ("openai", "anthropic", "litellm", "agno", "httpx", "httpx2")


def explain(turn: OpenTurn, lesson_file: Path | None = None) -> str:
    if not turn.failure:
        return ""
    if not isinstance(turn.failure, Exception) or isinstance(turn.failure, BrokenPipeError):
        return CANCELLED
    causes = _causes(turn.failure)
    # Not always the last call's: another may have been running beside it.
    refusal = next((made.call.error for made in reversed(turn.calls) if made.call.error), "")
    if ours := next((cause for cause in causes if isinstance(cause, LessonError)), None):
        problem = str(ours)
    elif refusal and type(turn.failure).__module__.partition(".")[0] in _SDKS:
        problem = refusal  # the SDK's error has lost the server's words, and the record has not
    else:
        problem = _unexpected(causes[-1], lesson_file)
    return redacted(problem, words_too=True)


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
