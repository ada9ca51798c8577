"""Calls a JSON API for a tool. It retries what is safe to retry, and its errors are for a model."""

from collections.abc import Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
import json
import re
import time
from typing import Any

import httpx2
from opentelemetry import trace

from .errors import UsageError

TIMEOUT = 5  # seconds of silence, after which a try has failed
TRIES = 3
LONGEST_WAIT = 10  # seconds. If the API asks for more, the user should hear of it instead
MOST_BYTES = 2_000_000
PASSING_FAULTS = (502, 503, 504)

tracer = trace.get_tracer(__name__)


class ApiError(Exception):
    """The model reads this, so it says what happened and what to do next."""


class Api:
    def __init__(self, url: str, key: str, report: Callable[[str, str], None]) -> None:
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
            raise UsageError("Give the API's URL as https://HOST/PATH, with no login or query.")
        if not re.fullmatch("[!-~]*", key):
            raise UsageError("The API's key has a space or an odd character in it. Copy it again.")
        self._key, self._report = key, report
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # This client follows no redirect, so the key goes to one host only.
        self._client = httpx2.Client(base_url=url, headers=headers, timeout=TIMEOUT)

    def get(self, *names: str, **query: str | int) -> Any:
        """get("trains", "P1", page=2) asks for /trains/P1?page=2."""
        return self._send(self._client.build_request("GET", path_of(names), params=query))

    def post(self, *names: str, body: Any, idempotency_key: str = "") -> Any:
        """Give a key only if the API does honour it: with one, a lost reply is asked for again."""
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        request = self._client.build_request("POST", path_of(names), json=body, headers=headers)
        return self._send(request)

    def _send(self, request: httpx2.Request) -> Any:
        is_safe_to_repeat = request.method == "GET" or "Idempotency-Key" in request.headers
        for attempt in range(1, TRIES + 1):
            response = self._try(request)
            was_turned_away = response is not None and response.status_code == 429
            has_no_answer = response is None or response.status_code in PASSING_FAULTS
            may_try_again = was_turned_away or (has_no_answer and is_safe_to_repeat)
            wait = wait_asked_in(response) or attempt / 2
            if not may_try_again or attempt == TRIES or wait > LONGEST_WAIT:
                break
            self._report("API", f"trying again in {wait:g} s")
            time.sleep(wait)
        return result_of(response, is_write=request.method != "GET")

    def _try(self, request: httpx2.Request) -> httpx2.Response | None:
        """One request, in a span that has no header in it. None if no answer came."""
        call = f"{request.method} {request.url.raw_path.decode()}"
        with tracer.start_as_current_span(call, kind=trace.SpanKind.CLIENT) as span:
            try:
                response = self._read(request)
                outcome = f"{response.status_code}, {len(response.text):,} characters"
            except httpx2.RequestError as error:
                response, outcome = None, type(error).__name__
            span.set_attributes({"openinference.span.kind": "CHAIN", "output.value": outcome})
            has_worked = response is not None and response.is_success
            span.set_status(trace.StatusCode.OK if has_worked else trace.StatusCode.ERROR)
        self._report("API", f"{call}: {outcome}")
        return response

    def _read(self, request: httpx2.Request) -> httpx2.Response:
        """The answer, up to a limit, and without the key, which some APIs quote."""
        body = b""
        with closing(self._client.send(request, stream=True)) as response:
            for piece in response.iter_bytes():
                if len(body := body + piece) > MOST_BYTES:
                    raise ApiError("The API's answer is too large to read. Ask for less.")
        text = body.decode(errors="replace")
        with suppress(ValueError):
            text = json.dumps(json.loads(text), ensure_ascii=False)  # which undoes any escapes
        text = text.replace(self._key, "[hidden]") if self._key else text
        headers = {"Retry-After": response.headers.get("Retry-After", "")}
        return httpx2.Response(response.status_code, headers=headers, text=text)


def path_of(names: tuple[str, ...]) -> str:
    """A model may have written a name. With a "/", a "?" or "..", it could choose the route."""
    for name in names:
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise ApiError(f"{name!r} is not an id. Use one exactly as a tool gave it.")
    return "/".join(names)


def wait_asked_in(response: httpx2.Response | None) -> int:
    """Retry-After has a number of seconds, or a date."""
    asked = response.headers["Retry-After"] if response is not None else ""
    with suppress(ValueError):
        if asked.isdecimal():
            return int(asked)
        return max(0, round(parsedate_to_datetime(asked).timestamp() - time.time()))
    return 0


def result_of(response: httpx2.Response | None, is_write: bool) -> Any:
    if response is None or response.is_server_error:
        doubt = " The change may have been made all the same." if is_write else ""
        raise ApiError(f"The API is not working.{doubt} Tell the user so.")
    if response.status_code == 429:
        when = f"in {wait} seconds" if (wait := wait_asked_in(response)) else "later"
        raise ApiError(f"The API is busy, and did nothing. Tell the user to try again {when}.")
    if response.status_code in (401, 403):
        raise ApiError("The API refused our key. Tell the user to check it.")
    if response.is_client_error:  # the model's own mistake, most often, so it gets the API's words
        raise ApiError(f"The API said {response.status_code}: {response.text[:300]}")
    with suppress(ValueError):
        if response.is_success:
            return response.json() if response.text else None
    raise ApiError(f"The API said {response.status_code}, with no JSON. Its URL may be wrong.")
