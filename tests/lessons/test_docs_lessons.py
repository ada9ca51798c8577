"""Lessons 30 and 31. The scripted reranker likes a short passage that has the query's words."""

import ast
import os
import re

from agent_lessons.kit.documents.reranker import rerank
from agent_lessons.kit.documents.scoring import read_questions
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.services.models.local_model import connect_reranker
from harness import call, of_kind, path_of, said
import pytest


@pytest.fixture
def docs(course):
    filler = "alpha bravo charlie delta foxtrot"
    for number in range(4):  # keywords like these best, since they repeat the words
        course.write(f"docs/{number}.md", f"Ferry times, ferry times, ferry times: {filler}.")
    course.write("docs/pier.md", "Ferry noon.")
    return ["--docs", course.folder / "docs"]


def test_the_passages_are_reranked_and_only_the_best_are_sent(course, server, docs):
    result = course.run("30", "Ferry?", "Hamlet?", flags=docs)
    [request] = server.requests
    sent = re.findall(r"<passage>\n(\S+)", said(request)[0])
    assert (len(sent), sent[0]) == (3, "pier.md")
    assert result.out.endswith("The documents do not say.\n")
    span = of_kind(server, "RERANKER")[0].attributes
    before, after = (
        [span[f"reranker.{which}_documents.{n}.document.id"] for n in range(5)]
        for which in ("input", "output")
    )
    assert (before[0] != "pier.md", after[:3], sorted(before)) == (True, sent, sorted(after))


def test_score_shows_four_searches_and_their_misses_and_asks_no_chat_model(course, server, docs):
    file = course.write("q.toml", '"Ferry times?" = "NOON"\n"Ferry?" = ["zz", "no such"]')
    result = course.run("30", flags=[*docs, "--score", file])
    heading, first, second, _, found, *_ = (line.split() for line in result.out.splitlines())
    assert heading == ["keywords", "vectors", "both", "reranked"]
    assert (first[0], first[3]) == ("MISSED", "found")
    assert "no passage has its words" in " ".join(second)
    assert (found[0], found[3:]) == ("0", ["1", "found,", "of", "2"])
    assert not server.requests


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no question"),
        (b"Why?,because", "is not TOML"),
        (b'"Why?" = 3', "no words in quotes"),
        (b'"Why?" = ["a", " "]', "no words in quotes"),
        ('"Why?" = "é"'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_of_questions_is_one_message(tmp_path, content, words):
    (tmp_path / "q.toml").write_bytes(content)
    with pytest.raises(UsageError, match=words):
        read_questions(tmp_path / "q.toml")


def test_questions_as_notepad_saves_them_are_read(tmp_path):
    (tmp_path / "q.toml").write_bytes('\ufeff"Why?" = "é"\r\n'.encode())
    assert read_questions(tmp_path / "q.toml") == {"Why?": ["é"]}


def test_a_source_keeps_its_label_and_an_unsent_one_is_flagged(course, server, docs):
    server.script += [call("search_docs", query="ferry noon"), "At noon [doc1], daily [doc7]."]
    result = course.run("31", "When?", flags=docs)
    assert "noon" not in str(server.requests[0])
    assert said(server.requests[1])[-1].startswith("<passage>\n[doc1] pier.md\nFerry noon.")
    assert "    [doc1] pier.md\n    [doc7] NOT A SOURCE" in result.out
    [tool], [reranker] = of_kind(server, "TOOL"), of_kind(server, "RERANKER")
    assert reranker.parent_id == tool.span_id

    server.script += [call("search_docs", query="Hamlet"), call("search_docs", query="alpha noon")]
    server.script += ["As before (Doc1).", "Hello.", "See [doc1]."]
    result = course.run("31", "Again?", "Hi", "/new", "Well?", flags=[*docs, "--continue"])
    nothing, again = said(server.requests[4])[-3::2]
    assert ("other words" in nothing, "[doc1] pier.md" in again) == (True, True)
    assert re.findall(r"\[doc1\] (\w+)", result.out) == ["pier", "NOT"]
    assert "Hello.\nSee" in result.out


def test_lesson_31s_api_tools_are_lesson_28s():
    def tools(lesson):
        body = ast.parse(path_of(lesson).read_bytes()).body
        return [
            ast.dump(f) for f in body if getattr(f, "name", "") in ("find_trains", "book_seats")
        ]

    assert tools("31") == tools("28") != []


@pytest.mark.slow
def test_the_real_reranker_downloads_and_gives_its_makers_scores(course):
    course.env |= {"LESSONS_RERANK_URL": "", "LESSONS_RERANK_MODEL_ID": ""}
    course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    assert "reranking model" in course.run("30", "Lockers?").err
    settings = connect_reranker(course.settings()).as_settings()
    passages = [
        "Berlin is well known for its museums.",
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "word " * 2000,
    ]
    scores = rerank(lambda: settings, "How many people live in Berlin?", passages)
    # The example on the model's card scores -4.32 and 8.61, before the sigmoid.
    assert [scores[text] for text in passages[:2]] == pytest.approx([0.01313, 0.99982], rel=0.01)
    assert next(iter(scores)) == passages[1]
    with pytest.raises(LessonError, match="401"):
        rerank(lambda: settings | {"api_key": "wrong"}, "Berlin?", passages)
