"""Turns a server's refusal, or a failure to reach it, into the cause and the next step."""

from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
import json
import re
import time

from agent_lessons.text import one_line, redacted

LONGEST_PAUSE = 60
TOO_SLOW = "The model did not answer in time. Try again, or raise LESSONS_TIMEOUT (in seconds)."
TOO_LONG = (
    "The request is longer than the model's context, or than your plan allows, even with no "
    "earlier turn in it. Send a shorter message."
)

# Most servers give these three the plain status 400, so their words are all that there is.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|maximum (model|prompt) length|token count.*exceeds|reduce the length|too large for model",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"credit|insufficient[ _](quota|balance)", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)


def is_too_long(status: int, text: str) -> bool:
    if status == 429:  # waiting cures any other, but not one request over a minute's allowance
        return "request too large" in text.lower()
    return status == 413 or bool(_TOO_LONG.search(text))


def server_words(body: object) -> str:
    """The message inside an error's body, however the server has wrapped it."""
    with suppress(ValueError):
        body = json.loads(body) if isinstance(body, str) else body
    if body and isinstance(body, list):
        return server_words(body[0])
    if isinstance(body, dict):
        with suppress(LookupError, TypeError):  # OpenRouter passes on the error of another server
            return server_words(body["metadata"]["raw"])
        for key in ("message", "error", "detail", "msg"):
            if body.get(key):
                return server_words(body[key])
    return _brief(body or "no reason given")


def advice(status: int, words: str, prefix: str) -> str:
    said = f"({status}: {words})"
    if "but model called a tool" in words:
        return f"The model calls tools when it is offered none {said}. Change {prefix}_MODEL_ID."
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(words)):
        return f"The model server refused the key {said}. Check {prefix}_API_KEY in .env."
    if status == 402 or (status == 400 and _NO_CREDIT.search(words)):
        return f"The account has run out of credit {said}. Add some, or use the local model."
    if status == 403:
        return (
            f"The model server does not allow this {said}. "
            f"Check that your key has access to the model in {prefix}_MODEL_ID."
        )
    if status in (404, 405) or status < 400:
        return (
            f"The model server knows no such model or path {said}. "
            f"Check {prefix}_MODEL_ID and {prefix}_BASE_URL in .env."
        )
    if status == 429:
        return (
            f"The model server says that you are over a limit {said}. "
            "Wait a moment, or check your plan's credit."
        )
    if status >= 500:
        return f"The model server failed {said}. Try again; check {prefix}_BASE_URL."
    return f"The model server refused the request {said}. `lessons doctor` shows what it accepts."


def pause(status: int, text: str, headers: Mapping[str, str], retries: int) -> float | None:
    """How long to leave a busy server alone. None if waiting would not help."""
    if (status != 429 and status < 500) or "insufficient_quota" in text:
        return None
    asked, seconds = headers.get("retry-after", ""), 1.0 + 2 * retries
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        seconds = float(asked)
    else:
        with suppress(ValueError):
            seconds = max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return seconds if seconds <= LONGEST_PAUSE else None


def unreachable(error: Exception, prefix: str) -> str:
    kinds = {kind.__name__ for kind in type(error).__mro__}  # the same in both HTTP clients
    if "TimeoutException" in kinds and "ConnectTimeout" not in kinds:
        return TOO_SLOW
    if kinds & {"RemoteProtocolError", "ReadError", "WriteError"}:
        return "The model server hung up before the reply was complete. Try again."
    if "ProxyError" in kinds:
        return "The proxy does not work. Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "The model server's certificate is not trusted. Name its issuer's in SSL_CERT_FILE."
    return (
        f"Cannot reach the model server ({_brief(error)}). "
        f"Check that it is running, {prefix}_BASE_URL, and any proxy."
    )


def _brief(words: object) -> str:
    return one_line(redacted(str(words), words_too=True), 300).rstrip(".")
