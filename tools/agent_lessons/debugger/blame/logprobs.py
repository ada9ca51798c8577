"""Measures a part on the local model, by how much less likely the same reply is without it."""

from dataclasses import dataclass
from os.path import commonprefix
import re
from typing import Any, Self

from agent_lessons.debugger.blame.measure import Measure
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json
from agent_lessons.record.why import find
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint

MOST_TOKENS = 48  # each is as slow to score as to write, and is scored once for every part
# The server gives a false logprob of 0 to tokens that it guessed ahead, and no request can turn
# the guessing off. But it never guesses when it is asked for two tokens or fewer.
_AT_ONCE = 2
_LOWEST = -50.0  # the server writes a probability of 0 as the lowest float
_ENOUGH, _ENOUGH_A_TOKEN = 2.0, 0.1
_TOKENS_TO_GET_THERE = 32


@dataclass
class LocalModel:
    """The three things that blame asks of llama.cpp's own routes."""

    server: Endpoint

    def tokens(self, text: str, is_prompt: bool = False) -> list[Json]:
        """Each has an `id` and a `piece`, which is a list of bytes if it is no whole letter."""
        body = {"content": text, "add_special": is_prompt, "with_pieces": True}
        return list(template.post(self.server, "/tokenize", body)["tokens"])

    def logprobs(self, before: list[int], wanted: list[int]) -> list[float]:
        """A grammar makes the model write these tokens, and it reports how likely each was."""
        grammar = "root ::= " + " ".join(f"<[{token}]>" for token in wanted)
        answer = self.complete(prompt=before, n_predict=len(wanted), n_probs=1, grammar=grammar)
        return [max(_LOWEST, token["logprob"]) for token in answer["completion_probabilities"]]

    def write(self, prompt: str, most_tokens: int, stop: str) -> str:
        answer = self.complete(prompt=prompt, n_predict=most_tokens, temperature=0, stop=[stop])
        return str(answer["content"] + answer.get("stopping_word", ""))

    def complete(self, **body: object) -> Any:
        return template.post(self.server, "/completion", body)


@dataclass
class Logprobs(Measure):
    model: LocalModel
    text: str
    reply: list[int]
    scored: list[int]  # the places in the reply that count
    leading: list[int]  # those before TEXT, which count only after `widen`
    name, tries, enough, is_widened = "logprobs", 1, _ENOUGH, False

    def __post_init__(self) -> None:
        self.is_shortened, self.scored = len(self.scored) > MOST_TOKENS, self.scored[:MOST_TOKENS]
        self._last_read: list[int] = []

    @classmethod
    def of(cls, model: LocalModel, call: Call, text: str) -> Self | None:
        """None if this reply cannot be scored, as when it followed from thinking."""
        written = "" if call.thinking else _as_written(model.server, call)
        pattern = r"\s+".join(map(re.escape, text.split()))
        places = list(re.finditer(pattern, written, re.IGNORECASE)) if text else []
        whole = [m for m in places if find(written[max(0, m.start() - 1) : m.end() + 1], text)]
        if not written or (text and not whole):
            return None
        start, end = whole[0].span() if text else (0, len(written))
        start, end = len(written[:start].encode()), len(written[:end].encode())
        tokens, at = model.tokens(written), 0
        counted: list[int] = []
        leading: list[int] = []
        for place, token in enumerate(tokens):
            piece = token["piece"]
            size = len(piece.encode() if isinstance(piece, str) else piece)
            if isinstance(piece, str) and at < end:  # the server scores no other kind
                (counted if at + size > start else leading).append(place)
            at += size
        reply = [token["id"] for token in tokens]
        return cls(model, text, reply, counted, leading) if counted else None

    def begin(self, request: Json) -> bool:
        # Any change at all costs each token a little, so a longer reply has to fall further.
        self.enough = _ENOUGH + _ENOUGH_A_TOKEN * len(self.scored)
        self._baseline = self._logprob(request)
        return True

    def fall(self, request: Json) -> float:
        return self._baseline - self._logprob(request)

    def price(self, request: Json) -> int:
        """In tokens. The server keeps the start of what it last read."""
        prompt = self._prompt(request)
        kept = commonprefix([prompt, self._last_read])  # noqa: RUF071
        return len(prompt) - len(kept) + self.scored[-1]

    def widen(self) -> bool:
        """Score the words that lead up to TEXT too. Returns whether there were any."""
        leading, self.leading = self.leading[-MOST_TOKENS:], []
        self.scored = leading + self.scored
        self.is_widened |= bool(leading)
        return bool(leading)

    def says_it_anyway(self, request: Json) -> bool:
        """TEXT also becomes unlikely in its place when the model would only say it later on."""
        self._pay(request)
        self._last_read, prompt = self._prompt(request), template.prompt(self.model.server, request)
        reply = self.model.write(prompt, self.scored[-1] + _TOKENS_TO_GET_THERE, self.text)
        self.cost += len(self.model.tokens(reply)) - 1 - self.scored[-1]  # for what it did write
        return bool(find(reply, self.text))

    def _logprob(self, request: Json) -> float:
        self._pay(request)
        self._last_read = before = self._prompt(request)
        total, left = 0.0, self.scored
        while left:
            run = [place for step, place in enumerate(left[:_AT_ONCE]) if place == left[0] + step]
            wanted = [self.reply[place] for place in run]
            total += sum(self.model.logprobs(before + self.reply[: run[0]], wanted))
            left = left[len(run) :]
        return total

    def _prompt(self, request: Json) -> list[int]:
        text = template.prompt(self.model.server, request)
        return [token["id"] for token in self.model.tokens(text, is_prompt=True)]


def _as_written(server: Endpoint, call: Call) -> str:
    """The reply as the model wrote it. For a tool call, only the template knows how that looks."""
    if not call.reply.tool_calls:
        return call.reply.content
    request = bodies.as_chat_completion(call.request)
    calls = [made.as_json() for made in call.reply.tool_calls]
    reply = {"role": "assistant", "content": call.reply.content, "tool_calls": calls}
    later = [*request["messages"], reply, {"role": "tool", "content": ""}]
    before, after = (template.prompt(server, r) for r in (request, request | {"messages": later}))
    return after[len(before) :].partition("<|")[0] if after.startswith(before) else ""
