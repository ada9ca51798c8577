"""Writes the saved runs into the chapters, between `<!-- run NAME: VIEW -->` and `<!-- end -->`.

    chat, chat 2     every turn, or turn 2, as the terminal shows it but without the seconds
    request 2.1      turn 2's first request, and the reply to it; `2.last` is its last
    calls 2          the size of each request in turn 2
    printed, raw, tokens, odds     what that run saved under this name

Whoever wrote a message is worked out from the run. Where a library had a hand in one, the marker
says so by its role or number: `<!-- run 09: request 2.1; system by our code and Agno -->`.
"""

from collections.abc import Iterator
import json
from pathlib import Path
import re
import textwrap

from agent_lessons.record.record import Json
from agent_lessons.text import count

BOOK = Path(__file__).parents[1] / "docs" / "course"
SAVED = Path(__file__).parents[1] / "docs" / "transcripts"
BLOCK = re.compile(r"(?s)(<!-- run ([\w-]+): ([^\n]+?) -->\n)(.*?)(<!-- end -->)")
WIDTH = 92
MOST_LINES = 36  # of one message
LONGEST_STEP = 170
TEMPERATURE = 0.2  # the local model's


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
    made = turn["calls"]
    messages = count(sum(len(call["messages"]) for call in made), "message")
    read, written = (sum(call[way] or 0 for call in made) for way in ("tokens_in", "tokens_out"))
    status = f"{count(len(made), 'call')} · {messages} · {read:,} tokens in, {written:,} out"
    yield status if made else "no model call"
    yield ""


def author(role: str, text: str, run: Json) -> str:
    replies = [call["reply"] for turn in run["turns"] for call in turn["calls"]]
    if role == "user" and any(text == turn["said"] for turn in run["turns"]):
        return "you"
    if role == "assistant" and any(text.strip() in reply for reply in replies):
        return "the model"
    return "our code"


def request(call: Json, run: Json, authors: dict[str, str]) -> Iterator[str]:
    rows = []
    for number, (role, text) in enumerate(call["messages"], 1):
        by = authors.get(str(number)) or authors.get(role) or author(role, text, run)
        rows.append((f"{number} {role}", by, text))
    for schema in call["tools"]:
        tool = json.loads(schema)["function"]
        signature = f"{tool['name']}({', '.join(tool['parameters'].get('properties', {}))})"
        by = authors.get(tool["name"]) or authors.get("offered") or "our code"
        rows.append(("  offered", by, f"{signature}: {tool.get('description', '')}"))
    if call["thinking"]:
        rows.append(("  thinking", "the model", call["thinking"]))
    rows = [("  ROLE", "WRITTEN BY", "TEXT"), *rows, ("  reply", "the model", call["reply"])]
    widest = max(len(by) for _, by, _ in rows)
    for role, by, text in rows:
        yield from wrapped(text, f"{role:13}{by:{widest + 2}}")


def calls(turn: Json) -> Iterator[str]:
    yield f"{'CALL':6}{'AGENT':20}{'MESSAGES':>8}{'TOKENS IN':>12}{'TOKENS OUT':>12}"
    for number, call in enumerate(turn["calls"], 1):
        sizes = f"{len(call['messages']):8}{call['tokens_in']:12,}{call['tokens_out']:12,}"
        yield f"{number:<6}{call['agent']:20}{sizes}"


def odds(run: Json) -> Iterator[str]:
    """A temperature of T raises each probability to the power 1/T, and scales them to sum to 1."""
    sharpened = {token: chance ** (1 / TEMPERATURE) for token, chance in run["odds"].items()}
    yield f"{run['start']}…\n"
    yield f"{'NEXT TOKEN':14}{'PROBABILITY':>11}{f'AT TEMPERATURE {TEMPERATURE}':>22}"
    for token, chance in run["odds"].items():
        yield f"{token!r:14}{chance:11.1%}{sharpened[token] / sum(sharpened.values()):22.1%}"


def view(run: Json, marker: str) -> Iterator[str]:
    asked, *credits = marker.split("; ")
    match asked.replace(".", " ").split():
        case ["chat", *numbers]:
            for turn in [run["turns"][int(n) - 1] for n in numbers] or run["turns"]:
                yield from chat(turn)
        case ["request", turn, call]:
            made = run["turns"][int(turn) - 1]["calls"]
            authors = dict(credit.split(" by ") for credit in credits)
            yield from request(made[-1 if call == "last" else int(call) - 1], run, authors)
        case ["calls", turn]:
            yield from calls(run["turns"][int(turn) - 1])
        case ["tokens"]:
            yield "|".join(run["tokens"])
        case ["odds"]:
            yield from odds(run)
        case ["printed", *start]:  # from the line that is this word, if one is given
            lines = run["printed"].splitlines()
            for line in lines[lines.index(start[0]) if start else 0 :]:
                yield from wrapped(line)
        case ["raw"]:
            yield run["raw"]
        case _:
            raise ValueError(f"There is no view {asked}.")


def filled(chapter: str) -> str:
    def block(found: re.Match[str]) -> str:
        opening, name, marker, _, closing = found.groups()
        run = json.loads((SAVED / f"{name}.json").read_text(encoding="utf-8"))
        text = "\n".join(line.rstrip() for line in view(run, marker)).strip("\n")
        fence = "````" if "```" in text else "```"
        return f"{opening}{fence}text\n{text}\n{fence}\n{closing}"

    return BLOCK.sub(block, chapter)


def fill_the_book() -> None:
    for chapter in sorted(BOOK.glob("*.md")):
        chapter.write_text(filled(chapter.read_text(encoding="utf-8")), encoding="utf-8")
