"""Lesson 17, on scripted vectors: texts are close if they share words."""

import json
import os
import re

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.documents.folder import Documents
from agent_lessons.services.models.local_model import connect_embedder
from harness import Terminal, imported, of_kind, posix_only, said, system_of
import pytest
from samples import UNSPACED, written

FERRY = "When does the ferry leave Pier Three?"
TOURS = """\
# Kayak
The kayak tour will start at Pier Three.
## Price
Pay 35 euros for each kayak.
# Museum
A ticket does not cost much.
"""


@pytest.fixture
def docs(course):
    course.write("docs/boats.md", "# Ferry\n\nThe ferry will leave Pier Three at noon.")
    course.write("docs/dogs.txt", "Dogs need a muzzle.")
    return course.folder / "docs"


def indexed(folder, url, key):
    lesson, settings = imported("17"), {"base_url": url, "api_key": key, "model": "any"}
    index = lesson.Index(Documents(folder / "docs", lambda: settings, folder / "caches", print))
    index.refresh()
    return lesson, index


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
    assert "Files: 2 read, 0 skipped" in result.err
    [search] = of_kind(server, "RETRIEVER")
    assert search.attributes["retrieval.documents.0.document.id"] == "boats.md > Ferry"
    assert search.attributes["retrieval.documents.0.document.content"] == passage
    assert 0.5 < search.attributes["retrieval.documents.0.document.score"] < 1
    assert [search.trace_id] == result.trace_ids


def test_the_last_row_of_a_table_is_found_though_the_tables_vector_hardly_shows_it(
    server, tmp_path
):
    rows = "".join(f"{n},name{n},item{n}\n" for n in range(1000, 1015))
    written(tmp_path, {"docs/orders.csv": f"id,customer,item\n{rows}7741,Zebedee,kettle\n"})
    lesson, index = indexed(tmp_path, f"{server.url}/v1", "none")
    [passage] = lesson.choose(index.search("What did Zebedee buy?"))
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


def test_with_no_good_passage_our_code_answers(course, server):
    result = course.run("17", "Who wrote Hamlet?")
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


def test_a_folder_with_no_text_is_one_message(course):
    course.write("empty/blank.md", " \n")
    result = course.run("17", FERRY, flags=["--docs", "empty"])
    assert (result.status, "no text" in result.err.splitlines()[-1]) == (2, True)


def test_passages_fill_the_room_and_the_best_is_sent_whatever_its_size():
    choose = imported("17").choose
    ranked = [("far", 0.1), ("a" * 2000, 0.5), ("b" * 800, 0.5), ("c" * 700, 0.3)]
    assert [passage[0] for passage in choose(ranked)] == ["a", "c"]
    assert len(choose([("a" * 3000, 0.5), ("b", 0.5)])) == 1
    assert len(choose([(letter, 0.5) for letter in "abcdefg"])) == 5


@pytest.mark.slow
def test_the_real_embedding_model_downloads_and_finds_other_words(course, server):
    course.env |= {"LESSONS_EMBEDDING_URL": "", "LESSONS_EMBEDDING_MODEL_ID": ""}
    course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    server.script.append(puppy := "May my puppy come by rail?")  # the Rewriter repeats it
    result = course.run("17", "Who wrote Hamlet?", puppy)
    assert "one-time download" in result.err
    assert result.out.startswith("The notes do not say.\n")
    assert "Dogs need a muzzle" in sent_passages(server.requests[-1])[0]

    for n, note in enumerate(UNSPACED.values()):
        course.write(f"docs/{n}.txt", note)
    rows = "".join(f"{1000 + n},Silva,lamp,{n}\n" for n in range(60))
    course.write("docs/orders.csv", f"id,customer,item,total\n{rows}7741,Zebedee,kettle,19\n")
    local = connect_embedder(course.settings())
    lesson, index = indexed(course.folder, local.url, local.key)
    too_long = index.documents.embed_all(["한국어" * 200, "! " * 700, "a"])
    assert (too_long**2).sum(axis=1) == pytest.approx([1, 1, 1], abs=1e-4)
    for question, note in (UNSPACED | {"What did Zebedee buy?": "kettle"}).items():
        assert note in "".join(lesson.choose(index.search(question)))
