"""How often blame finds a planted cause, beside two searches of the text, and what it costs.

    uv run benchmarks/blame.py --log blame.jsonl    every case; the log saves each, and resumes
    uv run benchmarks/blame.py --cost               a 10-turn chat; time it on an idle machine

Both need llama.cpp's routes, so they run on the local model. They blame the answer's own words, as
`lessons blame ID TEXT` does. With --whole they blame the whole reply, which takes much longer.
"""

import argparse
from contextlib import suppress
from dataclasses import dataclass, replace
import hashlib
import json
from pathlib import Path
import re
import time
import tomllib
from typing import Any

from agent_lessons import console
from agent_lessons.debugger.blame.logprobs import LocalModel, Logprobs
from agent_lessons.debugger.blame.parts import Divided, divide
from agent_lessons.debugger.blame.verdict import Blame
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json, Message
from agent_lessons.record.why import find
from agent_lessons.services import endpoint
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint, load_settings

CASES = Path(__file__).with_name("blame_cases.toml")
REPLY_TOKENS = 24
COLUMNS = ("blame: part", "blame: sentence", "text search", "word overlap")


@dataclass
class CountingModel(LocalModel):
    tokens_processed: int = 0

    def complete(self, **body: object) -> Any:
        answer = super().complete(**body)
        # The last token that is written is not read.
        self.tokens_processed += answer["timings"]["prompt_n"] + answer["tokens_predicted"] - 1
        return answer


def request_of(case: Json) -> Json:
    messages: list[Json] = []
    if "system" in case:
        messages.append({"role": "system", "content": case["system"]})
    for number, line in enumerate(case["chat"]):
        messages.append({"role": "assistant" if number % 2 else "user", "content": line})
    if "result" in case:
        name, result = case["result"]
        made = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": "1", "content": result})
    return {"model": "local", "messages": messages, "temperature": 0, "max_tokens": REPLY_TOKENS}


def divided_of(case: Json) -> Divided:
    return divide(request_of(case), case["chat"][-1])


def answered(case: Json, server: Endpoint) -> Call:
    request = request_of(case)
    answer = template.post(server, "/v1/chat/completions", request)
    reply = Message("assistant", answer["choices"][0]["message"]["content"] or "")
    size = answer["usage"]["prompt_tokens"]
    return replace(bodies.call_of(request, server.url), reply=reply, tokens_in=size)


def is_right(case: Json, named: list[str]) -> bool:
    """Every planted cause is named, and nothing else is."""
    holds = [[cause in text for cause in case["cause"]] for text in named]
    return all(map(any, holds)) and all(cause in "\n".join(named) for cause in case["cause"])


def baselines(case: Json, text: str, reply: str) -> dict[str, bool]:
    """Each is told how many sentences to name, unless there is no cause."""
    divided, wanted = divided_of(case), len(case["cause"]) or 1
    sentences = [one.text for part in divided.parts for one in divided.sentences(part)]
    words = set(re.findall(r"\w+", f"{case['chat'][-1]} {reply}".lower()))

    def overlap(sentence: str) -> tuple[bool, int]:
        return bool(find(sentence, text)), len(words & set(re.findall(r"\w+", sentence.lower())))

    hits = [sentence for sentence in sentences if find(sentence, text)]
    closest = sorted(sentences, key=overlap, reverse=True)
    return {
        "text search": is_right(case, hits[:wanted]),
        "word overlap": is_right(case, closest[:wanted]),
    }


def result_of(case: Json, server: Endpoint, whole: bool) -> Json:
    call, model = answered(case, server), CountingModel(server)
    reply = call.reply.content
    text = next((text for text in case["text"] if find(reply, text)), None)
    measure = text and Logprobs.of(model, call, "" if whole else text)
    if not text or not measure:  # the model did not give the answer, so there is nothing to find
        return {"kind": case["kind"], "reply": reply}
    blame = Blame(divided_of(case), measure)
    for_parts = [measure.calls, model.tokens_processed]
    blame.find_sentences()
    # As many of the strongest causes as there are parts with a planted one.
    planted = sum(any(cause in part.text for cause in case["cause"]) for part, _ in blame.rows)
    first = blame.ranked[: min(planted or 1, len(blame.causes))]
    sentences = [words for part, finding in first for words in finding.sentences or [part.text]]
    is_decided = bool(case["cause"]) or blame.verdict == "model"
    right = {
        "blame: part": is_decided and is_right(case, [part.text for part, _ in first]),
        "blame: sentence": is_decided and is_right(case, sentences),
    }
    return {
        "kind": case["kind"],
        "reply": reply,
        "verdict": blame.verdict,
        "named": sentences,
        "scores": [round(finding.score, 1) for _, finding in blame.rows],
        "right": right | baselines(case, text, reply),
        "calls": [for_parts[0], measure.calls],
        "tokens": [for_parts[1], model.tokens_processed],
        # The server has just read the request. For an older turn, it would have to read it first.
        "tokens with the request": [
            n + (call.tokens_in or 0) for n in (for_parts[1], model.tokens_processed)
        ],
    }


def accuracy(cases: list[Json], server: Endpoint, log: Path | None, whole: bool) -> None:
    saved: Json = {}
    if log and log.exists():
        for line in log.read_text(encoding="utf-8").splitlines():
            with suppress(ValueError):  # the last line of a run that was killed
                saved |= json.loads(line)
    results = []
    for number, case in enumerate(cases, 1):
        key = hashlib.sha256(json.dumps([server.model_id, whole, case]).encode()).hexdigest()[:16]
        if key not in saved:
            saved[key] = result_of(case, server, whole)
            if log:
                with log.open("a", encoding="utf-8") as file:
                    file.write(f"\n{json.dumps({key: saved[key]})}")
        results.append(result := saved[key])
        mark = "no answer"
        if "right" in result:
            mark = "right" if result["right"]["blame: sentence"] else "WRONG"
        print(f"{number:3} {mark:10}{result['reply']!r} {result.get('named', '')}", flush=True)
    print(f"\n{server.model_id}")
    print_table(results)


def print_table(results: list[Json]) -> None:
    scored = [result for result in results if "right" in result]
    groups = {r["kind"]: [s for s in scored if s["kind"] == r["kind"]] for r in scored}
    groups["all with a cause"] = [result for result in scored if result["kind"] != "no cause"]
    print(f"{'':18}" + "".join(f"{column:>17}" for column in COLUMNS))
    for kind, group in groups.items():
        cells = (f"{sum(r['right'][column] for r in group)}/{len(group)}" for column in COLUMNS)
        print(f"{kind:18}" + "".join(f"{cell:>17}" for cell in cells))
    print(f"Not scored, since the model did not give the answer: {len(results) - len(scored)}")
    for unit in ("calls", "tokens", "tokens with the request") if scored else ():
        parts, in_all = (sum(result[unit][stage] for result in scored) for stage in (0, 1))
        worst = max(result[unit][1] / result[unit][0] for result in scored)
        print(f"{in_all} {unit}, {in_all / parts:.2f}x those for the parts; {worst:.2f}x at most")


def cost(case: Json, server: Endpoint, whole: bool) -> str:
    """As /blame is used: straight after the turn, so the server has just read the chat."""
    # A first word that the server has not seen, so that nothing is left from an earlier run.
    case = case | {"system": f"{time.time_ns() % 997}. {case['system']}"}
    body = {"prompt": template.prompt(server, request_of(case)), "n_predict": 1}
    began = time.monotonic()
    tokens = template.post(server, "/completion", body)["tokens_evaluated"]
    reading = time.monotonic() - began
    call, model = answered(case, server), CountingModel(server)
    began = time.monotonic()
    if not (measure := Logprobs.of(model, call, "" if whole else case["text"][0])):
        return f"The model did not give the answer: {call.reply.content!r}"
    blame = Blame(divided_of(case), measure)
    blame.find_sentences()
    seconds, processed = time.monotonic() - began, model.tokens_processed
    is_first = is_right(case, [part.text for part in blame.causes[:1]])
    return (
        f"{measure.calls} calls, and the cause was {'first' if is_first else 'MISSED'}\n"
        f"{processed} tokens, against {tokens} to read the chat once: {processed / tokens:.1f}x\n"
        f"{seconds:.1f} s, against {reading:.1f} s: {seconds / reading:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=Path, default=CASES, metavar="FILE", help="other cases")
    parser.add_argument("--cost", action="store_true", help="the cost on a 10-turn chat")
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep results here, and resume")
    parser.add_argument("--whole", action="store_true", help="blame the whole reply, not TEXT")
    asked = parser.parse_args()
    try:
        cases = tomllib.loads(asked.cases.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {asked.cases}: {error}")
    with console.named_errors():
        server = endpoint.connect(load_settings(), "openai")
        if asked.cost:
            print(cost(cases["long"], server, asked.whole))
        else:
            accuracy(cases["case"], server, asked.log, asked.whole)


if __name__ == "__main__":
    main()
