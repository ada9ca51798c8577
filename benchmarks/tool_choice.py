"""Whether the local model calls a tool when a turn needs one, and keeps quiet when it does not."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
import json
from pathlib import Path
import tomllib
from typing import Any

from agent_lessons import console
from agent_lessons.record.record import Json
from agent_lessons.services import endpoint
from agent_lessons.settings import Endpoint, load_settings
from openai import OpenAI

WORDS_BEFORE_A_CALL = 16  # in tokens. A reply that talks for longer is taken to be all talk.


@dataclass(frozen=True)
class Case:
    source: str
    request: Json
    tool: str  # "" if the turn needs none
    word: str = ""  # that the call's arguments must hold

    def __str__(self) -> str:
        return f"{self.request['messages'][-1]['content'][:60]!r} needs {self.tool or 'no tool'}"


def own_cases(part: str) -> Iterator[Case]:
    text = Path(__file__).with_name(f"tool_turns_{part}.toml").read_text(encoding="utf-8")
    for agent in tomllib.loads(text).values():
        tools = [_schema(name, *rest) for name, rest in agent["tools"].items()]
        system = {"role": "system", "content": agent["system"]}
        earlier = [system, *_up_to_result(agent["before"])]
        earlier.append({"role": "assistant", "content": agent["before"]["reply"]})
        for history, turns in (([system], agent["turns"]), (earlier, agent["follow_ups"])):
            for line, tool, word in turns:
                messages = [*history, {"role": "user", "content": line}]
                yield Case("own", {"messages": messages, "tools": tools}, tool, word)
        for step in (agent["before"], *agent.get("results", [])):
            request = {"messages": [system, *_up_to_result(step)], "tools": tools}
            yield Case("own", request, *step.get("next", [""]))


def _schema(name: str, description: str, *arguments: str) -> Json:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(arguments)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _up_to_result(step: dict[str, Any]) -> list[Json]:
    function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
    return [
        {"role": "user", "content": step["user"]},
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "1", "content": step["result"]},
    ]


def bfcl_cases(file: Path, part: str, count: int) -> Iterator[Case]:
    """The shortest cases, which are quick on a CPU. Every other one is held out."""
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    rows.sort(key=lambda row: len(json.dumps(row["function"])))
    for needs_tool in (True, False):
        alike = [row for row in rows if bool(row["ground_truth"]) == needs_tool]
        for row in alike[0 if part == "tuning" else 1 :: 2][: count // 2]:
            # BFCL writes Python's names for two of JSON Schema's types.
            text = json.dumps(row["function"]).replace('"type": "dict"', '"type": "object"')
            functions = json.loads(text.replace('"type": "float"', '"type": "number"'))
            tools = [{"type": "function", "function": function} for function in functions]
            tool = next(iter(row["ground_truth"][0])) if needs_tool else ""
            yield Case("BFCL", {"messages": row["question"][0], "tools": tools}, tool)


def is_right(server: Endpoint, case: Case) -> bool:
    client = OpenAI(base_url=server.url, api_key=server.key, timeout=900)
    words, names, arguments = list[str](), "", ""
    with client.chat.completions.create(
        model=server.model_id,
        messages=case.request["messages"],
        tools=case.request["tools"],
        temperature=0,
        max_tokens=96,
        stream=True,
    ) as stream:
        for delta in (choice.delta for chunk in stream for choice in chunk.choices):
            words += [delta.content] if delta.content else []
            for function in (call.function for call in delta.tool_calls or [] if call.function):
                names += f"{function.name} " if function.name else ""
                arguments += function.arguments or ""
            if len(words) >= WORDS_BEFORE_A_CALL:
                break
    text = "".join(words)
    if case.tool:
        right = names.split()[:1] == [case.tool] and case.word in arguments.lower()
    else:  # a call that is written as text is no answer either
        right = not names and bool(text.strip()) and '"name"' not in text
    console.note(f"{'ok  ' if right else 'MISS'} {case}: {text!r} {names}{arguments}")
    return right


def row(name: str, scored: Sequence[tuple[Case, bool]]) -> str:
    calls = [right for case, right in scored if case.tool]
    quiet = [right for case, right in scored if not case.tool]
    return f"| {name} | {sum(calls)}/{len(calls)} | {sum(quiet)}/{len(quiet)} |"


def score(server: Endpoint, cases: list[Case]) -> Iterator[str]:
    for source in dict.fromkeys(case.source for case in cases):
        alike = [case for case in cases if case.source == source]
        yield row(source, [(case, is_right(server, case)) for case in alike])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tuning", "held_out"])
    parser.add_argument("--bfcl", type=Path, metavar="FILE", help="BFCL's cases, as JSON lines")
    parser.add_argument("--count", type=int, default=12, help="of BFCL's cases (%(default)s)")
    options = parser.parse_args()
    with console.named_errors():
        cases = list(own_cases(options.part))
        if options.bfcl:
            cases += bfcl_cases(options.bfcl, options.part, options.count)
        server = endpoint.connect(load_settings(), "openai")
        lines = list(score(server, cases))
        print("| | Calls when it should | Keeps quiet |\n|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
