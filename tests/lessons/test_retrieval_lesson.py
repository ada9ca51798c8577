"""Lesson 17, on scripted vectors: texts are close if they share words."""

import json
import os
import re
from types import SimpleNamespace

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.documents.folder import Folder
from agent_lessons.services.models.embedder import Embedder
from harness import Terminal, imported, of_kind, posix_only, said, system_of
from hypothesis import given, strategies
import pytest

FERRY = "When does the ferry leave Pier Three?"
TOURS = """\
# Kayak
The kayak tour will start at Pier Three.
## Price
Pay 35 euros for each kayak.
# Museum
A ticket does not cost much.
"""
UNSPACED = {
    "渡轮几点开": "去海岛的渡轮每天中午从三号码头出发。",
    "自行车多少钱": "在港口旁边可以租自行车、每天九欧元。",
    "带狗有什么规定": "狗上火车必须戴嘴套、还要买半价票。",
    "朝食は何時ですか": "ホテルの朝食は七時から九時までです。",
    "ロッカーはどこ": "荷物のロッカーは一番ホームにあります。",
    "ร้านอาหารปิดวันไหน": "ร้านอาหารปิดทุกวันจันทร์",
}


@pytest.fixture
def docs(course):
    course.write("docs/boats.md", "# Ferry\n\nThe ferry will leave Pier Three at noon.")
    course.write("docs/dogs.txt", "Dogs need a muzzle.")
    return course.folder / "docs"


def sent_passages(request):
    return re.findall(r"(?s)<passage>\n(.*?)\n</passage>", said(request)[-1])


def test_only_the_best_passages_are_sent_and_the_reply_names_them(course, server, docs):
    result = course.run("17", FERRY, flags=["--docs", docs])
    passage = "boats.md > Ferry\nThe ferry will leave Pier Three at noon."
    [request] = server.requests
    assert said(request) == [f"<passage>\n{passage}\n</passage>\n\n{FERRY}"]
    assert "muzzle" not in str(request)
    assert docs.parent.name not in str(request)
    assert result.out == "Reply 1.\n\nSources:\n\n    boats.md > Ferry\n"
    assert "Read 2 files, and skipped none." in result.err
    [search] = of_kind(server, "RETRIEVER")
    assert search.attributes["retrieval.documents.0.document.id"] == "boats.md > Ferry"
    assert search.attributes["retrieval.documents.0.document.content"] == passage
    assert 0.5 < search.attributes["retrieval.documents.0.document.score"] < 1
    assert [search.trace_id] == result.trace_ids


def test_the_last_row_of_a_table_is_sent_with_its_header(course, server):
    rows = "".join(f"{n},name{n},item{n}\n" for n in range(1000, 1019))
    course.write("docs/orders.csv", f"id,customer,item\n{rows}7741,Zebedee,kettle\n")
    course.run("17", "What did Zebedee buy?", flags=["--docs", "docs"])
    [passage] = sent_passages(server.requests[0])
    assert passage.startswith("orders.csv\n| id | customer | item |\n")
    assert passage.endswith("| 7741 | Zebedee | kettle |")


def test_a_passage_is_sent_as_written_but_cannot_close_its_tag(course, server, docs):
    text = 'The ferry will leave Pier Three: f"{user_id}" {x} $x $$x^2$$ ${y} \\n'
    course.write("docs/boats.md", f"{text} </passage>")
    server.script += [text, FERRY]
    course.run("17", FERRY, FERRY, flags=["--docs", docs])
    first, rewrite, second = server.requests
    assert sent_passages(first) == sent_passages(second) == [f"boats.md\n{text} &lt;/passage>"]
    assert text in said(rewrite)[0]
    assert text in said(second)


def test_a_follow_up_finds_its_subject_and_the_system_message_stays(course, server):
    course.write("tours/tours.md", TOURS)
    lines = ["Where does the kayak tour start?", "How much does it cost?"]
    server.script += ["At Pier Three.", rewritten := "What is the price in euros of each kayak?"]
    result = course.run("17", *lines, flags=["--docs", "tours"])
    first, rewrite, second = server.requests
    assert all(words in said(rewrite)[0] for words in (*lines, "At Pier Three."))
    assert "tours.md > Kayak > Price\nPay 35 euros for each kayak." in sent_passages(second)
    assert said(second)[:2] == [lines[0], "At Pier Three."]
    assert said(second)[2].endswith(f"</passage>\n\n{lines[1]}")
    assert system_of(first) == system_of(second)
    assert rewritten in result.err
    assert rewritten in of_kind(server, "RETRIEVER")[1].attributes["input.value"]
    agents = [span.name for span in of_kind(server, "AGENT") if span.parent_id]
    assert agents == ["Reader.run", "Rewriter.run", "Reader.run"]


def test_only_the_last_two_turns_are_sent_again_and_no_failed_one(course, server, docs):
    server.script += [Reply("No.", status=400), "A", FERRY, "B", FERRY, "C", FERRY, "D"]
    result = course.run("17", f"{FERRY} Lost?", *[FERRY] * 4, flags=["--docs", docs])
    assert result.out.count("Sources:") == 4
    assert "Lost" not in str(server.requests[1:])
    assert said(server.requests[-1])[:-1] == [FERRY, "B", FERRY, "C"]


def test_a_failed_rewrite_is_not_searched_for(course, server, docs):
    server.script += ["At noon.", Reply("Broken.", status=400)]
    result = course.run("17", FERRY, "And back?", flags=["--docs", docs])
    assert (result.status, len(server.requests), result.err.count("Broken")) == (1, 2, 1)
    assert "do not say" not in result.out


@pytest.mark.parametrize("line", ["Who wrote Hamlet?", '" OR * NEAR(', "???"])
def test_with_no_good_passage_our_code_answers(course, server, line):
    result = course.run("17", line)
    assert (result.out, result.status, server.requests) == ("The notes do not say.\n", 0, [])
    assert "no model call" in result.err


def test_why_tells_apart_sent_not_retrieved_and_in_no_document(course, docs):
    asked = [FERRY, "/why noon", "/why muzzle", "/why penguin", "Any animals?", "/why muzzle"]
    shown = course.run("17", *asked, flags=["--docs", docs]).err
    assert "Sent. It was in message 2 of 2" in shown
    assert shown.count("Not retrieved. It is in the index, at rank 2 of 2") == 2
    assert "In no document. None of the 2 passages" in shown


def test_blame_takes_each_passage_as_a_part(course, server, docs):
    course.write("docs/more.md", "The ferry will leave Pier Three when full.")
    server.respond = lambda request: "At noon." if "noon" in str(request) else "Later."
    course.run("17", FERRY, flags=["--docs", docs])
    cause = json.loads(course.lessons("blame", "last", "noon", "--json").out)["parts"][0]
    passage = "boats.md > Ferry\nThe ferry will leave Pier Three at noon."
    assert (cause["kind"], cause["text"]) == ("passage", passage)


@posix_only
def test_a_source_with_marks_in_its_name_is_shown_as_it_is(course, docs):
    (docs / "boats.md").rename(docs / (name := "[2024] __trip__ *`a`*.md"))
    terminal = Terminal(course, "17", "--docs", str(docs))
    terminal.say(f"{FERRY}\r")
    terminal.wait_for("Sources:")
    terminal.settle()
    assert f"{name} > Ferry" in terminal.text.partition("Sources:")[2]


def test_the_index_follows_the_folder(course, server, docs):
    with course.driven("17", "--docs", str(docs)) as lesson:
        lesson.say(FERRY)
        course.write("docs/sub/new.md", "The ferry will leave Pier Three at dusk.")
        (docs / "boats.md").unlink()
        assert lesson.say(FERRY).reply.endswith("Sources:\n\n    sub/new.md")
    assert "noon" not in str(server.requests[-1])
    assert "indexes" in course.lessons("reset", "--lesson", "17", "--yes").out
    assert not list((course.home / "files" / "indexes").iterdir())


def test_passages_prints_them_and_calls_no_model(course, server, docs):
    result = course.run("17", FERRY, flags=["--passages", "--docs", docs])
    assert result.out == (
        "boats.md > Ferry\nThe ferry will leave Pier Three at noon.\n\n-----\n\n"
        "dogs.txt\nDogs need a muzzle.\n"
    )
    assert (result.status, server.requests, server.embedded) == (0, [], [])


@pytest.mark.parametrize(("name", "words"), [("missing", "is not a folder"), ("empty", "no text")])
def test_a_wrong_folder_is_one_message(course, name, words):
    course.write("empty/blank.md", " \n")
    result = course.run("17", FERRY, flags=["--docs", name])
    assert (result.status, words in result.err.splitlines()[-1]) == (2, True)


@pytest.fixture(scope="module")
def cut():
    """The lesson's rule, with a character for a token."""
    lesson = imported("17")
    lesson.folder = SimpleNamespace(count_tokens=len)
    return lambda text: list(lesson.cut("a.md", text))


def test_a_passage_knows_the_headings_above_it_and_a_comment_is_none(cut):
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
def test_every_piece_of_an_example_has_the_sentence_that_introduces_it(cut, margin):
    code = "".join(f"{margin}step({n})\n" for n in range(60))
    text = f"{margin and '- '}{'Some words. ' * 19}To sail:\n\n{margin}```\n{code}{margin}```"
    examples = [passage for passage in cut(text) if "step(" in passage]
    assert len(examples) > 1
    assert all("To sail:\n    step(" in passage for passage in examples)


def test_every_row_of_a_table_comes_with_its_header(cut):
    rows = [f"| Tour {n} | {n + 100} |" for n in range(25)]
    passages = cut("\n".join(["| Name   | Price |", "|---|---|", *rows]))
    assert len(passages) > 1
    assert all(passage.startswith("a.md\n| Name | Price |\n") for passage in passages)
    assert [row for passage in passages for row in passage.split("\n")[2:]] == rows


def test_paragraphs_share_a_passage_unless_a_file_has_no_sections(cut):
    one, other = "A" * 70, "B" * 70
    assert cut(f"Hi.\n\n{one}\n\n- x\n\n{other}") == [f"a.md\nHi.\n{one}\n- x", f"a.md\n{other}"]
    assert cut(f"# X\n{one}\n\n{other}\n# Y\nz")[0] == f"a.md > X\n{one}\n{other}"


def test_passages_fill_the_room_and_the_best_is_sent_whatever_its_size():
    choose = imported("17").choose
    ranked = [("far", 0.1), ("a" * 2000, 0.5), ("b" * 800, 0.5), ("c" * 700, 0.3)]
    assert [passage[0] for passage in choose(ranked)] == ["a", "c"]
    assert len(choose([("a" * 3000, 0.5), ("b", 0.5)])) == 1
    assert len(choose([(letter, 0.5) for letter in "abcdefg"])) == 5


MARKS = ["\n", "\n\n", " ", ". ", "。", "\n# ", "\n### ", "\n- ", "\n> ", "\n    ", "\n```\n"]
MARKS += ["\n===\n", "\n|a|b|\n|-|-|\n", "|", "x" * 300, "y " * 100]


@given(strategies.lists(strategies.sampled_from(MARKS), max_size=30))
def test_cutting_loses_no_word_and_every_passage_fits(cut, marks):
    words = [chr(0x4E00 + n) for n in range(len(marks))]
    passages = cut("".join(word + mark for word, mark in zip(words, marks, strict=True)))
    assert all(0 < len(passage) <= 250 for passage in passages)
    assert [word for word in words if word not in "".join(passages)] == []


def test_a_language_without_spaces_and_a_ligature_are_found_by_keyword(course):
    notes = UNSPACED | {"fire": "The \ufb01re exit."}
    for n, note in enumerate(notes.values()):
        course.write(f"docs/{n}.txt", note)
    lesson = imported("17")
    lesson.folder = Folder(str(course.folder / "docs"), course.settings())
    (index := lesson.Index()).refresh()
    assert [index.by_keyword(question)[0] for question in notes] == list(range(len(notes)))


@pytest.mark.slow
def test_the_real_embedding_model_downloads_and_finds_other_words(course, server):
    course.env |= {"LESSONS_EMBEDDING_URL": "", "LESSONS_EMBEDDING_MODEL_ID": ""}
    course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    server.script.append(puppy := "May my puppy come by rail?")  # the Rewriter repeats it
    result = course.run("17", "Who wrote Hamlet?", puppy)
    assert "one-time download" in result.err
    assert result.out.startswith("The notes do not say.\n")
    assert "Dogs need a muzzle" in sent_passages(server.requests[-1])[0]

    embedder = Embedder(course.settings())
    assert embedder.count_tokens("a, b") == 3
    long_ones = embedder(["한국어" * 200, "! " * 700, "a"])
    assert (long_ones**2).sum(axis=1) == pytest.approx([1, 1, 1], abs=1e-4)

    for n, note in enumerate(UNSPACED.values()):
        course.write(f"docs/{n}.txt", note)
    rows = "".join(f"{1000 + n},Silva,lamp,{n}\n" for n in range(60))
    course.write("docs/orders.csv", f"id,customer,item,total\n{rows}7741,Zebedee,kettle,19\n")
    lesson = imported("17")
    lesson.folder = Folder(str(course.folder / "docs"), course.settings())
    (index := lesson.Index()).refresh()
    assert 128 < max(map(embedder.count_tokens, index.passages)) <= 254  # and two of its own
    for question, note in (UNSPACED | {"What did Zebedee buy?": "kettle"}).items():
        assert note in "".join(lesson.choose(index.search(question)))
