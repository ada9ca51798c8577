"""Turns what an SDK raises into the cause and the next step."""

from pathlib import Path
import re
import traceback

from agent_lessons.errors import LessonError
from agent_lessons.text import one_line, redacted

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|prompt is too long|too many (input )?tokens"
    r"|maximum (model|prompt) length|token count.*exceeds",
    re.IGNORECASE,
)


def is_too_long(error: BaseException) -> bool:
    return any(_TOO_LONG.search(str(cause)) and _status(cause) != 429 for cause in _causes(error))


def explain(error: BaseException, api: str = "openai", lesson_file: Path | None = None) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Cancelled. The turn is not kept."
    causes = _causes(error)
    if ours := next((cause for cause in causes if isinstance(cause, LessonError)), None):
        return str(ours)
    prefix = api.upper()
    kinds = " ".join(type(cause).__name__ for cause in causes)
    from_server = next((cause for cause in reversed(causes) if _status(cause)), None)
    if "Timeout" in kinds:
        return "The model did not answer in time. Try again, or raise LESSONS_TIMEOUT (in seconds)."
    if re.search("RemoteProtocolError|ReadError", kinds):
        return "The model server hung up before the reply was complete. Try again."
    if "ProxyError" in kinds or re.search("scheme for proxy", str(error)):
        return "The proxy does not work. Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
    if "ConnectError" in kinds:
        return (
            f"Cannot reach the model server ({_brief(causes[-1])}). "
            f"Check that it is running, {prefix}_BASE_URL, and any proxy."
        )
    if is_too_long(error):
        return (
            "The request is longer than the model's context. Send a shorter message, or start a "
            "new conversation. Lesson 15 shows how to keep a request small."
        )
    if from_server:
        return _refusal(_status(from_server), _server_words(from_server), prefix)
    if "APIError" in kinds:  # an error event inside a stream
        return f"The model server failed in mid-reply: {_brief(causes[-1])}. Try again."
    return _unexpected(causes[-1], prefix, lesson_file)


def _refusal(status: int, words: str, prefix: str) -> str:
    if status in (401, 403):
        return f"The model server refused the key ({status}). Check {prefix}_API_KEY in .env."
    if status in (404, 405):
        return (
            f"The model server knows no such model or path ({status}: {words}). "
            f"Check {prefix}_MODEL_ID and {prefix}_BASE_URL in .env."
        )
    if status in (402, 429):
        return (
            f"The model server says that you are over a limit ({status}: {words}). "
            "Wait a moment, or check your plan's credit."
        )
    if status >= 500:
        return f"The model server failed ({status}: {words}). Try again; check {prefix}_BASE_URL."
    return f"The model server refused the request ({status}: {words}). Check {prefix}_MODEL_ID."


def _unexpected(error: BaseException, prefix: str, lesson_file: Path | None) -> str:
    """A slip in an edited lesson, or a server whose answer is not a model's reply at all."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == lesson_file]
    place = f" at {lesson_file.name}, line {lines[-1]}" if lines and lesson_file else ""
    return (
        f"{type(error).__name__}{place}: {_brief(error)}. If you have not changed the lesson, "
        f"check that {prefix}_BASE_URL is a model server's address."
    )


def _causes(error: BaseException) -> list[BaseException]:
    """Agno and litellm wrap the SDK's error, which wraps the HTTP client's."""
    chain = [error]
    for link in chain:
        chain += [c for c in (link.__cause__, link.__context__) if c and c not in chain]
    return chain


def _status(error: BaseException) -> int:
    if type(error).__name__ == "ModelRateLimitError":  # Agno raises this one without its cause
        return int(vars(error)["status_code"])
    return int(getattr(getattr(error, "response", None), "status_code", 0))


def _server_words(error: BaseException) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict):
        body = body.get("message") or body.get("error") or body.get("detail")
    return _brief(body or error)


def _brief(words: object) -> str:
    return one_line(redacted(str(words)), 200).rstrip(".")
