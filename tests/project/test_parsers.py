"""Our own parsers: ReAct replies, arithmetic, streamed Markdown, and session ids."""

import re

from agent_lessons import calculate
from agent_lessons.record.session import id_parts, session_id
from agent_lessons.terminal.markdown import MarkdownStream
from agent_lessons.text import printable
from harness import imported
from hypothesis import given
from hypothesis import strategies as st
import pytest


@pytest.fixture(scope="module")
def react():
    return imported("05")


@pytest.mark.parametrize(
    ("reply", "kind", "text"),
    [
        ("Thought: x\nAction: lookup: Porto\nPAUSE", "action", "lookup: Porto"),
        ("**Action:** `calculate: 2 * 3`", "action", "calculate: 2 * 3"),
        ("```\naction 1: lookup: Faro\r\n```", "action", "lookup: Faro"),
        ("Thought: easy. Action: lookup: Faro", "action", "lookup: Faro"),
        ("Action: None\nAnswer: Hello", "answer", "Hello"),
        ("Final Answer: one\ntwo", "answer", "one\ntwo"),
        ("Just words.", "answer", "Just words."),
        ("Action: None", "lost", ""),
        ("Thought: hmm", "lost", ""),
        ("Observation: 6\nAnswer: 6", "lost", ""),
    ],
)
def test_react_reads_what_models_write(react, reply, kind, text):
    assert react.parse(reply)[:2] == (kind, text)


@given(st.text(), st.from_regex(r"[0-9]{1,3} [+*] [0-9]{1,3}", fullmatch=True))
def test_nothing_after_an_action_is_ever_kept(react, invention, expression):
    honest = f"Thought: work\nAction: calculate: {expression}"
    assert react.parse(f"{honest}\n{invention}") == ("action", f"calculate: {expression}", honest)


@given(
    st.lists(
        st.sampled_from(
            [
                "Action",
                "Answer",
                "Observation",
                "lookup",
                "calculate",
                ":",
                " ",
                "\n",
                "*",
                "1",
                "\0",
            ]
        )
    )
)
def test_any_reply_is_parsed_and_any_action_is_answered(react, parts):
    reply = "".join(parts)
    kind, text, kept = react.parse(reply)
    assert kind in ("action", "answer", "lost")
    assert kept in reply
    assert react.act(text)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("3 * (24 + 5)", "87"),
        ("0.1 + 0.2", "0.3"),
        ("2^10", "1024"),
        ("-7 // 2", "-4"),
        ("6 \u00d7 7", "42"),
    ],
)
def test_arithmetic(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os')",
        "9**9**9",
        "1/0",
        "'a' * 9",
        "True",
        "(-1) ** .5",
        "1e999",
        "1+" * 200,
        "(" * 199,
        "",
        "1\0",
    ],
)
def test_anything_else_is_refused(expression):
    with pytest.raises(ValueError, match=r"."):
        calculate(expression)


@given(st.integers(-(10**9), 10**9), st.integers(-(10**9), 10**9), st.integers(0, 99))
def test_whole_numbers_are_exact(a, b, c):
    assert calculate(f"{a} * {b} - {c}") == str(a * b - c)


@given(st.text("0123456789+-*/%^(). e", max_size=30))
def test_any_expression_gives_a_number_or_a_reason(expression):
    try:
        value = calculate(expression)
    except ValueError:
        return
    assert abs(float(value)) <= 1e100


PIECES = [
    "**",
    "`",
    "```",
    "# ",
    "- ",
    "\n",
    "\r\n",
    " ",
    "word",
    "<div>",
    "[/INST]",
    "\x1b[2J",
    "\r",
    "é",
]


@given(st.lists(st.sampled_from(PIECES)), st.integers(1, 9))
def test_markdown_keeps_every_character_however_it_is_split(parts, size):
    text, stream = "".join(parts), MarkdownStream(width=10_000)
    shown = (
        "".join(stream.feed(text[i : i + size]) for i in range(0, len(text), size))
        + stream.finish()
    )
    assert re.sub("\x1b\\[(0|1|2|36)m", "", shown) == printable(text)


def test_markdown_wraps_between_words_and_styles_them():
    stream = MarkdownStream(width=12)
    shown = stream.feed("one two **three**") + stream.finish()
    assert shown == "one two \n\x1b[2m**\x1b[0m\x1b[1mthree\x1b[0m\x1b[2m**\x1b[0m"


@given(st.tuples(*[st.text("a:%3A25")] * 3))
def test_no_two_lessons_users_or_names_share_a_session_id(parts):
    assert id_parts(session_id(*parts)) == list(parts)
