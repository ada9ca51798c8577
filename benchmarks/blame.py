"""How often blame finds a planted cause, how often it invents one, and what it costs.

    uv run benchmarks/blame.py --log blame.jsonl    the held-out conversations; the log resumes
    uv run benchmarks/blame.py --tuning             those on which blame was tuned
    uv run benchmarks/blame.py --cost               a 10-turn chat; time it on an idle machine

All run on the local model, and blame the answer's own words, as `lessons blame ID TEXT` does.
With --whole they blame the whole reply, which takes several times as long.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
import hashlib
import json
from pathlib import Path
import threading
import time
import tomllib
from typing import Any

from agent_lessons.commands.blame.logprobs import LocalModel, Logprobs
from agent_lessons.commands.blame.parts import divide
from agent_lessons.commands.blame.verdict import Blame, examine
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json, Message
from agent_lessons.record.why import find
from agent_lessons.services.models import local_model, template
from agent_lessons.settings import Endpoint, load_settings

CASES = tomllib.loads(Path(__file__).with_name("blame_cases.toml").read_text(encoding="utf-8"))
REPLY_TOKENS = 16
AT_ONCE = 2


class Log:
    """What the model has answered so far, so that nothing is asked of it twice."""

    def __init__(self, path: Path | None, model: str) -> None:
        self._path, self._model, self._lock = path, model, threading.Lock()
        self._known: Json = {}
        for line in path.read_text(encoding="utf-8").splitlines() if path and path.exists() else []:
            with suppress(ValueError):  # the last line of a run that was killed
                self._known |= json.loads(line)

    def each(self, questions: list[Any], ask: Callable[[], list[Any]]) -> list[Any]:
        texts = (json.dumps([self._model, question]).encode() for question in questions)
        keys = [hashlib.sha256(text).hexdigest()[:20] for text in texts]
        if not all(key in self._known for key in keys):
            answers = dict(zip(keys, ask(), strict=True))
            with self._lock:
                self._known |= answers
                if self._path:
                    with self._path.open("a", encoding="utf-8") as file:
                        print(json.dumps(answers), file=file)
        return [self._known[key] for key in keys]


@dataclass
class LoggedModel(LocalModel):
    log: Log = field(kw_only=True)

    def logprobs(self, before: list[int], wanted: list[int]) -> list[float]:
        questions = [before + wanted[: size + 1] for size in range(len(wanted))]
        return self.log.each(questions, lambda: LocalModel.logprobs(self, before, wanted))

    def write(self, prompt: str, most_tokens: int, stop: str) -> str:
        question = prompt, most_tokens, stop
        return str(self.log.each([question], lambda: [LocalModel.write(self, *question)])[0])


def request_of(case: Json) -> Json:
    messages: list[Json] = (
        [{"role": "system", "content": case["system"]}] if "system" in case else []
    )
    for number, line in enumerate(case["chat"]):
        messages.append({"role": "assistant" if number % 2 else "user", "content": line})
    if "result" in case:
        name, arguments, result = case["result"]
        made = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": "1", "content": result})
    first_sentence = {"max_tokens": REPLY_TOKENS, "stop": [". ", "\n"]}
    return {"model": "local", "messages": messages, "temperature": 0} | first_sentence


def answered(case: Json, server: Endpoint, log: Log) -> Call:
    request = request_of(case)

    def ask() -> list[str]:
        answer = template.post(server, "/v1/chat/completions", request)
        return [answer["choices"][0]["message"]["content"]]

    [reply] = log.each([request], ask)
    return replace(bodies.call_of(request, server.url), reply=Message("assistant", reply))


def blamed(case: Json, call: Call, model: LocalModel, whole: bool) -> Blame:
    measure = Logprobs.of(model, call, "" if whole else case["text"])
    assert measure, call.reply
    return examine(divide(call.request, case["chat"][-1].splitlines()[-1]), measure)


def is_right(case: Json, blame: Blame) -> bool:
    if "cause" not in case:
        return blame.verdict == "model"
    return bool(blame.causes) and case["cause"] in blame.causes[0].text


def accuracy(cases: list[Json], server: Endpoint, log: Log, whole: bool) -> None:
    def judge(case: Json) -> bool | None:
        """None if the model did not give the answer, so that there is nothing to find."""
        call = answered(case, server, log)
        if not find(call.reply.content, case["text"]):
            print(f"no answer  {case['text']:12}{call.reply.content!r}\n", end="", flush=True)
            return None
        blame = blamed(case, call, LoggedModel(server, log=log), whole)
        scores = " ".join(f"{finding.score:5.1f}" for _, finding in blame.rows)
        mark = f"{'right' if is_right(case, blame) else 'WRONG':11}{case['text']:12}"
        print(f"{mark}{blame.verdict:9}{scores:26}{call.reply.content!r}\n", end="", flush=True)
        return is_right(case, blame)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = list(zip(cases, pool.map(judge, cases), strict=True))
    print(f"\n{server.model_id}")
    for planted, title in ((True, "The planted cause is first"), (False, "No cause is invented")):
        group = [result for case, result in results if ("cause" in case) == planted]
        right, unanswered = group.count(True), group.count(None)
        print(f"{title}: {right}/{len(group) - unanswered}, and {unanswered} not answered")


def cost(server: Endpoint, whole: bool) -> str:
    """As /blame is used: straight after the turn, so the server has just read the chat."""
    # A first word that the server has not seen, so that nothing is left from an earlier run.
    case = CASES["long"] | {"system": f"{time.time_ns() % 997}. {CASES['long']['system']}"}
    body = {"prompt": template.prompt(server, request_of(case)), "n_predict": 1}
    began = time.monotonic()
    tokens = template.post(server, "/completion", body)["tokens_evaluated"]
    reading = time.monotonic() - began
    call, model = answered(case, server, Log(None, "")), LocalModel(server)
    began = time.monotonic()
    blame = blamed(case, call, model, whole)
    seconds, processed = time.monotonic() - began, model.tokens_processed
    return (
        f"{blame.calls} calls, and the cause was {'first' if is_right(case, blame) else 'MISSED'}\n"
        f"{processed} tokens, against {tokens} to read the chat once: {processed / tokens:.1f}x\n"
        f"{seconds:.1f} s, against {reading:.1f} s: {seconds / reading:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tuning", action="store_true", help="the tuning conversations")
    parser.add_argument("--cost", action="store_true", help="the cost on a 10-turn chat")
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep answers here, and resume")
    parser.add_argument("--whole", action="store_true", help="blame the whole reply, not TEXT")
    asked = parser.parse_args()
    server = local_model.ensure_running(load_settings())
    if asked.cost:
        print(cost(server, asked.whole))
    else:
        cases = CASES["tuning" if asked.tuning else "held_out"]
        accuracy(cases, server, Log(asked.log, server.model_id), asked.whole)


if __name__ == "__main__":
    main()
