"""Turns a server's refusal, or a failure to reach it, into the cause and the next step."""

from collections import Counter
from contextlib import suppress
import json
import re

from agent_lessons.dialects.exchange import TOO_SLOW
from agent_lessons.record import bodies
from agent_lessons.record.record import Call
from agent_lessons.text import one_line, redacted

_HISTORY = "the conversation so far. Type /new to start afresh; lesson 15 shows how to go on."
_MESSAGE = "your message. Send a shorter one."
_RESULTS = "what tools returned in this turn. Have them return less, or use a larger model."
_PROMPT = "the system prompt, with the tools. Shorten it; if memories fill it, /forget some."

# Most servers give these four the plain status 400, so their words are all that there is.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|maximum (model|prompt) length|token count.*exceeds|reduce the length|too large for model",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"credit|insufficient[ _](quota|balance)", re.IGNORECASE)
_NO_THINKING = re.compile(r"reasoning_effort|not support thinking|think value")
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)


def _is_too_long(status: int, text: str) -> bool:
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


def _too_long(call: Call) -> str:
    """What to do depends on which part of the request is the largest."""
    question = bodies.question_in(call.request)
    sizes = Counter({_PROMPT: sum(map(len, call.tools))})
    for number, message in enumerate(call.messages, 1):
        if message.role == "system":
            sizes[_PROMPT] += len(message.text)
        elif number < question:
            sizes[_HISTORY] += len(message.text)
        else:
            sizes[_MESSAGE if number == question else _RESULTS] += len(message.text)
    [(largest, _)] = sizes.most_common(1)
    return (
        "The request is longer than the model's context, or than your plan allows. "
        f"Its largest part is {largest}"
    )


def advice(status: int, text: str, call: Call, prefix: str) -> str:
    if _is_too_long(status, text):
        return _too_long(call)
    words = server_words(text)
    said = f"({status}: {words})"
    if "v1/responses" in words:
        return (
            f"This model does that only on OpenAI's Responses API {said}. "
            f"The lessons use chat completions, so change {prefix}_MODEL_ID."
        )
    if status in (400, 422) and _NO_THINKING.search(text):
        return (
            f"This model cannot think as it was asked to {said}. "
            f"Name a reasoning model in {prefix}_MODEL_ID, or change reasoning_effort."
        )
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
