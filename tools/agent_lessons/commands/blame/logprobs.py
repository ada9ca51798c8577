"""Measures a part on the local model, by how much less likely the same reply is without it."""

from dataclasses import dataclass, field
import re
from typing import Any, ClassVar, Self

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
    tokens_processed: int = 0

    def tokens(self, text: str, is_prompt: bool = False) -> list[Json]:
        """Each has an `id` and a `piece`, which is a list of bytes if it is no whole letter."""
        body = {"content": text, "add_special": is_prompt, "with_pieces": True}
        return list(template.post(self.server, "/tokenize", body)["tokens"])

    def logprobs(self, before: list[int], wanted: list[int]) -> list[float]:
        """A grammar makes the model write these tokens, and it reports how likely each was."""
        grammar = "root ::= " + " ".join(f"<[{token}]>" for token in wanted)
        answer = self._complete(prompt=before, n_predict=len(wanted), n_probs=1, grammar=grammar)
        return [max(_LOWEST, token["logprob"]) for token in answer["completion_probabilities"]]

    def write(self, prompt: str, most_tokens: int, stop: str) -> str:
        answer = self._complete(prompt=prompt, n_predict=most_tokens, temperature=0, stop=[stop])
        return str(answer["content"] + answer.get("stopping_word", ""))

    def _complete(self, **body: object) -> Any:
        answer = template.post(self.server, "/completion", body)
        # The last token that is written is not read.
        self.tokens_processed += answer["timings"]["prompt_n"] + answer["tokens_predicted"] - 1
        return answer


@dataclass
class Logprobs:
    name: ClassVar[str] = "logprobs"
    noisy: ClassVar[bool] = False
    opening_calls: ClassVar[int] = 1

    model: LocalModel
    text: str
    reply: list[int]
    scored: list[int]  # the places in the reply that count
    leading: list[int]  # those before TEXT, which count only after `widen`
    is_shortened: bool
    is_widened: bool = False
    calls: int = 0
    _baseline: float = field(init=False)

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
        tokens, scored, leading, at = model.tokens(written), [], [], 0
        for place, token in enumerate(tokens):
            is_text = isinstance(token["piece"], str)  # the server scores no other kind
            size = len(token["piece"].encode() if is_text else token["piece"])
            scored += [place] * (is_text and at < end and at + size > start)
            leading += [place] * (is_text and at + size <= start)
            at += size
        reply, is_shortened = [token["id"] for token in tokens], len(scored) > MOST_TOKENS
        scored = scored[:MOST_TOKENS]
        return cls(model, text, reply, scored, leading, is_shortened) if scored else None

    @property
    def enough(self) -> float:
        """Any change at all costs each token a little, so a longer reply has to fall further."""
        return _ENOUGH + _ENOUGH_A_TOKEN * len(self.scored)

    def begin(self, request: Json) -> bool:
        self._baseline = self._logprob(request)
        return True

    def fall(self, request: Json) -> float:
        return self._baseline - self._logprob(request)

    def widen(self) -> bool:
        """Score the words that lead up to TEXT too. Returns whether there were any."""
        leading, self.leading = self.leading[-MOST_TOKENS:], []
        self.scored = leading + self.scored
        self.is_widened |= bool(leading)
        return bool(leading)

    def says_it_anyway(self, request: Json) -> bool:
        """TEXT also becomes unlikely in its place when the model would only say it later on."""
        self.calls += 1
        prompt = template.prompt(self.model.server, request)
        reply = self.model.write(prompt, self.scored[-1] + _TOKENS_TO_GET_THERE, self.text)
        return bool(find(reply, self.text))

    def _logprob(self, request: Json) -> float:
        self.calls += 1
        prompt = self.model.tokens(template.prompt(self.model.server, request), is_prompt=True)
        before, total, left = [token["id"] for token in prompt], 0.0, self.scored
        while left:
            run = [place for step, place in enumerate(left[:_AT_ONCE]) if place == left[0] + step]
            wanted = [self.reply[place] for place in run]
            total += sum(self.model.logprobs(before + self.reply[: run[0]], wanted))
            left = left[len(run) :]
        return total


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
