"""Writes the saved runs into the chapters, between `<!-- run NAME: VIEW -->` and `<!-- end -->`.

    chat, chat 2     every turn, or turn 2, as the terminal shows it but without the seconds
    request 2.1      turn 2's first request, and the reply to it; `2.last` is its last
    json 2.1, raw 2.1     that request from the user's line on: as JSON, or as the model read it
    calls 2          the size of each request in turn 2
    what if 2.1      turn 2 as it ran, and as it ran with each of the run's what-ifs
    beside 10        the last turn, here and in that other run
    printed, tokens, odds, seconds     what that run saved under this name

After `<!-- predict NAME: FACT -->`, the bold start of the answer is a fact from that run:

    messages 2.1, tools 2.1     how many that request has
    calls 2          how many calls that turn made
    has 2.1 Ada      whether the request has those words: Yes or No
    role 2.1 3       the role of its message 3
    tokens           how many tokens chapter 00's sentence has

Whoever wrote a message is worked out from the run. Where a library had a hand in one, the marker
says so by its role or number: `<!-- run 09: request 2.1; system by our code and Agno -->`.
"""

from collections.abc import Iterator
import json
from pathlib import Path
import re
import textwrap

from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.text import count
from book_runs import WHAT_IFS, WhatIf

DOCS = Path(__file__).parents[1] / "docs"
SAVED = DOCS / "transcripts"
BLOCK = re.compile(r"(?s)(<!-- run ([\w-]+): ([^\n]+?) -->\n)(.*?)(<!-- end -->)")
FACT = re.compile(r"(?s)(<!-- predict ([\w-]+): ([^\n]+?) -->\n.*?</summary>\n\n\*\*).+?(\.\*\*)")
WIDTH = 92
MOST_LINES = 36  # of one message
LONGEST_STEP = 170
TEMPERATURE = 0.2  # the local model's


def saved(name: str) -> Json:
    return dict(json.loads((SAVED / f"{name}.json").read_text(encoding="utf-8")))


def what_ifs_of(name: str) -> list[tuple[WhatIf, Json]]:
    return [(what_if, saved(its)) for its, what_if in WHAT_IFS.items() if what_if.run == name]


def place_in(run: Json, place: str) -> tuple[int, int]:
    """A turn and a request, from 0, for "2", "2.1" or "2.last"."""
    turn, _, call = place.partition(".")
    made = len(run["turns"][int(turn) - 1]["calls"])
    return int(turn) - 1, (made if call == "last" else int(call or 1)) - 1


def call_at(run: Json, place: str) -> Json:
    turn, call = place_in(run, place)
    return dict(run["turns"][turn]["calls"][call])


def messages_of(call: Json) -> list[tuple[str, str]]:
    return [(one.role, one.text) for one in bodies.call_of(call["request"], "").messages]


def reply_of(call: Json) -> str:
    return "\n".join(filter(None, [call["reply"]["content"], *call["reply"]["tool_calls"]]))


def wrapped(text: str, label: str = "") -> list[str]:
    """The label, and the text in a column beside it."""
    lines = [
        piece
        for line in text.strip("\n").split("\n")
        for piece in textwrap.wrap(line, WIDTH - len(label), break_on_hyphens=False) or [""]
    ]
    if len(lines) > MOST_LINES:
        lines = [*lines[:8], f"[{len(lines) - 12} lines are not shown here]", *lines[-4:]]
    return [(" " * len(label) if n else label) + line for n, line in enumerate(lines)]


def chat(turn: Json) -> Iterator[str]:
    yield from wrapped(turn["said"], "You> ")
    for step in turn["steps"]:
        if step["kind"] in ("guard", "retrieval") and step["label"].islower():
            continue  # a span's name: the record gains these afterwards, and no terminal shows them
        text = textwrap.shorten(step["text"], LONGEST_STEP, placeholder=" …")
        yield from wrapped(text, f"  {step['label']}: ")
    for text in filter(None, [turn["reply"], *turn["notes"], turn["error"]]):
        yield from wrapped(text)
    yield status(turn)
    yield ""


def status(turn: Json) -> str:
    made = turn["calls"]
    messages = count(sum(len(messages_of(call)) for call in made), "message")
    read, written = (sum(call[way] or 0 for call in made) for way in ("tokens_in", "tokens_out"))
    line = f"{count(len(made), 'call')} · {messages} · {read:,} tokens in, {written:,} out"
    return line if made else "no model call"


def side_by_side(turns: dict[str, Json]) -> Iterator[str]:
    yield from wrapped(next(iter(turns.values()))["said"], "You> ")
    for heading, turn in turns.items():
        cached = sum(call["tokens_cached"] or 0 for call in turn["calls"])
        yield f"\n{heading}"
        for made in (made for call in turn["calls"] for made in call["reply"]["tool_calls"]):
            yield from wrapped(made, "  Asks for: ")
        yield from wrapped(turn["error"] or turn["reply"], "  ")
        yield f"  {status(turn)} · {cached:,} cached"


def author(role: str, text: str, run: Json) -> str:
    replies = [reply_of(call) for turn in run["turns"] for call in turn["calls"]]
    if role == "user" and any(text == turn["said"] for turn in run["turns"]):
        return "you"
    if role == "assistant" and any(text.strip() in reply for reply in replies):
        return "the model"
    return "our code"


def request(call: Json, run: Json, authors: dict[str, str]) -> Iterator[str]:
    rows = []
    for number, (role, text) in enumerate(messages_of(call), 1):
        by = authors.get(str(number)) or authors.get(role) or author(role, text, run)
        rows.append((f"{number} {role}", by, text))
    for tool in (offered["function"] for offered in call["request"].get("tools", [])):
        signature = f"{tool['name']}({', '.join(tool['parameters'].get('properties', {}))})"
        by = authors.get(tool["name"]) or authors.get("offered") or "our code"
        rows.append(("  offered", by, f"{signature}: {tool.get('description', '')}"))
    if call["thinking"]:
        rows.append(("  thinking", "the model", call["thinking"]))
    rows = [("  ROLE", "WRITTEN BY", "TEXT"), *rows, ("  reply", "the model", reply_of(call))]
    widest = max(len(by) for _, by, _ in rows)
    for role, by, text in rows:
        yield from wrapped(text, f"{role:13}{by:{widest + 2}}")


def calls(turn: Json) -> Iterator[str]:
    yield f"{'CALL':6}{'AGENT':20}{'MESSAGES':>8}{'TOKENS IN':>12}{'TOKENS OUT':>12}"
    for number, call in enumerate(turn["calls"], 1):
        sizes = f"{len(messages_of(call)):8}{call['tokens_in']:12,}{call['tokens_out']:12,}"
        yield f"{number:<6}{call['agent']:20}{sizes}"


def odds(run: Json) -> Iterator[str]:
    """A temperature of T raises each probability to the power 1/T, and scales them to sum to 1."""
    sharpened = {token: chance ** (1 / TEMPERATURE) for token, chance in run["odds"].items()}
    yield f"{run['start']}…\n"
    yield f"{'NEXT TOKEN':14}{'PROBABILITY':>11}{f'AT TEMPERATURE {TEMPERATURE}':>22}"
    for token, chance in run["odds"].items():
        yield f"{token!r:14}{chance:11.1%}{sharpened[token] / sum(sharpened.values()):22.1%}"


def view(name: str, marker: str) -> Iterator[str]:
    run, (asked, *credits) = saved(name), marker.split("; ")
    match asked.split():
        case ["chat", *numbers]:
            for turn in [run["turns"][int(n) - 1] for n in numbers] or run["turns"]:
                yield from chat(turn)
        case ["request", place]:
            authors = dict(credit.split(" by ") for credit in credits)
            yield from request(call_at(run, place), run, authors)
        case ["json", place]:
            sent = call_at(run, place)["request"]
            for message in sent["messages"][bodies.question_in(sent) - 1 :]:
                yield from wrapped(json.dumps(message, ensure_ascii=False))
        case ["raw", place]:
            text, said = call_at(run, place)["raw"], run["turns"][place_in(run, place)[0]]["said"]
            yield text[text.rindex(f"<|im_start|>user\n{said}") :]
        case ["calls", place]:
            yield from calls(run["turns"][int(place) - 1])
        case ["what", "if", place]:
            runs = {"As it is": run}
            runs |= {f"{one.label}: {one.change}": its for one, its in what_ifs_of(name)}
            number = place_in(run, place)[0]
            yield from side_by_side({label: its["turns"][number] for label, its in runs.items()})
        case ["beside", other]:
            yield from side_by_side(
                {one["lesson"]: one["turns"][-1] for one in (run, saved(other))}
            )
        case ["seconds"]:
            for turn, seconds in zip(run["turns"], run["seconds"], strict=True):
                yield f"{seconds:3} s  {turn['said']}"
        case ["tokens"]:
            yield "|".join(run["tokens"])
        case ["odds"]:
            yield from odds(run)
        case ["printed", *start]:  # from the line that is this word, if one is given
            lines = run["printed"].splitlines()
            for line in lines[lines.index(start[0]) if start else 0 :]:
                yield from wrapped(line)
        case ["raw"]:
            yield call_at(run, "1.1")["raw"]
        case _:
            raise ValueError(f"There is no view {asked}.")


def fact(name: str, asked: str) -> str:
    if asked == "tokens":
        return str(len(saved(name)["tokens"]))
    run, (kind, place, *rest) = saved(name), asked.split(" ")
    if kind == "calls":
        return str(len(run["turns"][int(place) - 1]["calls"]))
    call = call_at(run, place)
    match kind:
        case "messages":
            return str(len(messages_of(call)))
        case "tools":
            return str(len(call["request"].get("tools", [])))
        case "has":
            return "Yes" if any(" ".join(rest) in part["text"] for part in call["parts"]) else "No"
        case "role":
            return messages_of(call)[int(rest[0]) - 1][0]
    raise ValueError(f"There is no fact {asked}.")


def filled(chapter: str) -> str:
    def block(found: re.Match[str]) -> str:
        opening, name, marker, _, closing = found.groups()
        text = "\n".join(line.rstrip() for line in view(name, marker)).strip("\n")
        fence = "````" if "```" in text else "```"
        return f"{opening}{fence}text\n{text}\n{fence}\n{closing}"

    def answer(found: re.Match[str]) -> str:
        before, name, asked, after = found.groups()
        return before + fact(name, asked) + after

    return FACT.sub(answer, BLOCK.sub(block, chapter))


def fill_the_book() -> None:
    for page in sorted(DOCS.rglob("*.md")):
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
