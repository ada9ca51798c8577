"""Lesson 17, on scripted vectors: texts are close if they share words."""

import json
import os

from agent_lessons.content.documents import files
from agent_lessons.content.documents import folder as folders
from agent_lessons.errors import UsageError
from agent_lessons.services.models.embedder import Embedder
from harness import imported, of_kind, said, system_of
from hypothesis import given, strategies
import pytest

FERRY = "When does the ferry leave Pier Three?"


def pdf(words):
    text = f"BT /F1 12 Tf 20 100 Td ({words}) Tj ET"
    font = "/Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R/Resources<<{font}>>>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{source}\nendobj\n" for n, source in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF".encode()


@pytest.fixture
def docs(course):
    course.write("docs/boats.md", "# Ferry\n\nThe ferry will leave Pier Three at noon.")
    course.write("docs/dogs.txt", "Dogs need a muzzle.")
    return course.folder / "docs"


def test_only_the_best_passages_are_sent_and_the_reply_names_them(course, server, docs):
    result = course.run("17", FERRY, flags=["--docs", docs])
    [request], passage = (
        server.requests,
        "[boats.md] Ferry: The ferry will leave Pier Three at noon.",
    )
    assert f"<passages>\n{passage}\n</passages>" in system_of(request)
    assert said(request) == [FERRY]
    assert "muzzle" not in str(request)
    assert docs.parent.name not in str(request)
    assert result.out == "Reply 1.\n\nSources: boats.md\n"
    [search] = of_kind(server, "RETRIEVER")
    assert search.attributes["retrieval.documents.0.document.content"] == passage
    assert 0.5 < search.attributes["retrieval.documents.0.document.score"] < 1
    assert [search.trace_id] == result.trace_ids


@pytest.mark.parametrize("line", ["Who wrote Hamlet?", '" OR * NEAR(', "???"])
def test_with_no_good_passage_our_code_answers(course, server, line):
    result = course.run("17", line)
    assert (result.out, result.status, server.requests) == ("The notes do not say.\n", 0, [])
    assert "no model call" in result.err


def test_why_tells_apart_sent_not_retrieved_and_in_no_document(course, docs):
    asked = [FERRY, "/why noon", "/why muzzle", "/why penguin", "Any animals?", "/why muzzle"]
    shown = course.run("17", *asked, flags=["--docs", docs]).err
    assert "Sent. It was in message 1 of 2" in shown
    assert shown.count("Not retrieved. It is in the index, at rank 2 of 2") == 2
    assert "In no document. None of the 2 passages" in shown


def test_the_index_follows_the_folder_and_embeds_only_what_changed(course, server, docs):
    with course.driven("17", "--docs", str(docs)) as lesson:
        lesson.say(FERRY)
        server.embedded.clear()
        course.write("docs/sub/new.md", "The ferry will leave Pier Three at dusk.")
        (docs / "boats.md").unlink()
        assert lesson.say(FERRY).reply.endswith("Sources: sub/new.md")
    assert server.embedded == ["[sub/new.md] The ferry will leave Pier Three at dusk.", FERRY]
    assert "noon" not in str(server.requests[-1])
    assert b"noon" not in str(folders.Folder(str(docs), course.settings()).read()).encode()
    server.embedded.clear()
    course.run("17", FERRY, flags=["--docs", docs])
    assert server.embedded == [FERRY]
    assert "indexes" in course.lessons("reset", "--lesson", "17", "--yes").out
    assert not list((course.home / "files" / "indexes").iterdir())


def test_a_file_that_cannot_be_read_is_named_and_skipped(course, docs, capsys, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 2000)
    (docs / "Guide.PDF").write_bytes(pdf("Lockers take coins."))
    (docs / "notepad.txt").write_bytes("\ufeffCafé\r\n\r\nopens at 8".encode())
    bad = {
        "cut.pdf": (pdf("x")[:60], "damaged"),
        "scan.pdf": (pdf(""), "OCR"),
        "wide.txt": ("hello".encode("utf-16"), "UTF-8"),
        "wide-le.txt": ("hello".encode("utf-16-le"), "UTF-8"),
        "latin.md": ("café".encode("cp1252"), "UTF-8"),
        "large.md": (b"x" * 2001, "is over"),
    }
    for name, (content, _) in bad.items():
        (docs / name).write_bytes(content)
    if hasattr(os, "mkfifo"):
        os.mkfifo(docs / "pipe.txt")
        bad["pipe.txt"] = b"", "cannot be opened"
    course.write("docs/.hidden/secret.md", "Not this.")
    read = dict(folders.Folder(str(docs), course.settings()).read())
    assert list(read) == ["Guide.PDF", "boats.md", "dogs.txt", "notepad.txt"]
    assert (read["Guide.PDF"], read["notepad.txt"]) == ("Lockers take coins.", "Café\n\nopens at 8")
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == len(bad)
    assert all(
        f"Skipped {n}:" in x and bad[n][1] in x for n, x in zip(sorted(bad), lines, strict=True)
    )


@pytest.mark.parametrize(("module", "limit"), [(files, "MOST_FILES"), (folders, "MOST_CHARACTERS")])
def test_a_folder_past_a_limit_is_refused(course, docs, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(UsageError, match="Name a smaller folder"):
        folders.Folder(str(docs), course.settings()).read()


@pytest.mark.parametrize(("name", "words"), [("missing", "is not a folder"), ("empty", "no text")])
def test_a_wrong_folder_is_one_message(course, name, words):
    course.write("empty/blank.md", " \n")
    result = course.run("17", FERRY, flags=["--docs", name])
    assert (result.status, words in result.err.splitlines()[-1]) == (2, True)


def test_blame_takes_each_passage_as_a_part(course, server, docs):
    course.write("docs/more.md", "The ferry will leave Pier Three when full.")
    server.respond = lambda request: "At noon." if "noon" in str(request) else "Later."
    course.run("17", FERRY, flags=["--docs", docs])
    cause = json.loads(course.lessons("blame", "last", "noon", "--json").out)["parts"][0]
    assert (cause["kind"], cause["text"][:10]) == ("passage", "[boats.md]")


@given(strategies.lists(strategies.sampled_from(["word", "end.", "\n\n", " ", "x" * 350, "é?"])))
def test_cutting_loses_nothing_and_keeps_passages_short(pieces):
    passages = list(imported("17").cut(text := " ".join(pieces)))
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(0 < len(passage) <= 601 for passage in passages)


@pytest.mark.slow
def test_the_real_embedding_model_downloads_and_finds_other_words(course, server):
    course.env |= {"LESSONS_EMBEDDING_URL": "", "LESSONS_EMBEDDING_MODEL_ID": ""}
    course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    result = course.run("17", "May my puppy come by rail?", "Who wrote Hamlet?")
    assert "one-time download" in result.err
    assert result.out.endswith("\nThe notes do not say.\n")
    assert "<passages>\n[trains.txt] Children under 4" in system_of(server.requests[0])
    long_ones = Embedder(course.settings())(["한국어" * 200, "! " * 700, "a"])
    assert (long_ones**2).sum(axis=1) == pytest.approx([1, 1, 1], abs=1e-4)
