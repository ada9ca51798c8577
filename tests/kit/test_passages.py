"""Cutting Markdown into passages, and finding them by keyword."""

from agent_lessons.kit.documents import passages as rule
from agent_lessons.kit.documents.keywords import Keywords
from agent_lessons.kit.documents.passages import count_tokens
from hypothesis import given, strategies
import pytest
from samples import UNSPACED


def cut(text):
    return list(rule.cut("a.md", text))


def test_a_passage_knows_the_headings_above_it_and_a_comment_is_none():
    text = (
        '# Ships\n<!-- draft -->\n<a name="top"></a>\n\n### <a id="x"></a> Ferry\nRun:\n'
        "```sh\n# sail\ngo\n```\n## Kayak\nPaddle.\n## To do\n# Trains\nFast."
    )
    assert cut(text) == [
        "a.md > Ships > Ferry\nRun:\n    # sail\n    go",
        "a.md > Ships > Kayak\nPaddle.",
        "a.md > Ships > To do",
        "a.md > Trains\nFast.",
    ]


@pytest.mark.parametrize("margin", ["", "  "], ids=["alone", "in a list"])
def test_every_piece_of_an_example_has_the_sentence_that_introduces_it(margin):
    code = "".join(f"{margin}step({n})\n" for n in range(90))
    text = f"{margin and '- '}{'Some words. ' * 80}To sail:\n\n{margin}```\n{code}{margin}```"
    examples = [passage for passage in cut(text) if "step(" in passage]
    assert len(examples) > 1
    assert all("To sail:\n    step(" in passage for passage in examples)


def test_every_row_of_a_table_comes_with_its_header():
    rows = [f"| Tour {n} | {n + 100} |" for n in range(75)]
    passages = cut("\n".join(["| Name   | Price |", "|---|---|", *rows]))
    assert len(passages) > 1
    assert all(passage.startswith("a.md\n| Name | Price |\n") for passage in passages)
    assert [row for passage in passages for row in passage.split("\n")[2:]] == rows


def test_paragraphs_share_a_passage_unless_a_file_has_no_sections():
    one, other = "A" * 70, "B" * 70
    assert cut(f"Hi.\n\n{one}\n\n- x\n\n{other}") == [f"a.md\nHi.\n{one}\n- x", f"a.md\n{other}"]
    assert cut(f"# X\n{one}\n\n{other}\n# Y\nz")[0] == f"a.md > X\n{one}\n{other}"


MARKS = ["\n", "\n\n", " ", ". ", "。", "\n# ", "\n### ", "\n- ", "\n> ", "\n    ", "\n```\n"]
MARKS += ["\n===\n", "\n|a|b|\n|-|-|\n", "|", "x" * 2000, "y " * 200, "\n\n[", "]: z\n", "> " * 30]


@given(strategies.lists(strategies.sampled_from(MARKS), max_size=30))
def test_cutting_loses_no_word_and_every_passage_fits(marks):
    words = [chr(0x4E00 + n) for n in range(len(marks))]
    passages = cut("".join(word + mark for word, mark in zip(words, marks, strict=True)))
    assert all(0 < count_tokens(passage) <= 250 for passage in passages)
    assert [word for word in words if word not in "".join(passages)] == []


def test_a_language_without_spaces_and_a_ligature_are_found_by_keyword():
    notes = UNSPACED | {"fire": "The \ufb01re exit."}
    keywords = Keywords(list(notes.values()))
    assert [keywords.ranking(question)[0] for question in notes] == list(range(len(notes)))
    assert [keywords.ranking(marks) for marks in ('" OR * NEAR(', "???")] == [[], []]
