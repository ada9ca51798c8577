"""After a reset, what was said is gone from every file, or the place where it stays is named."""

from contextlib import closing
import sqlite3

from harness import ROOT, Course, call, phoenix_get, phoenix_url, until
import httpx2
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
import pytest

SAID = b"I am going to Porto"


def restore(course, dump):
    course.home.mkdir()
    with closing(sqlite3.connect(course.home / "lessons.db")) as connection:
        connection.executescript((ROOT / "tests" / "fixtures" / dump).read_text(encoding="utf-8"))


def holding(course, words):
    files = (file for file in course.home.rglob("*") if file.is_file())
    return sorted(file.name for file in files if words in file.read_bytes())


def test_the_copy_from_a_migration_is_named_and_then_removed(course):
    restore(course, "format-1.sql")
    (mine := course.home / "lessons.db.my-own.backup").touch()
    narrow = course.lessons("reset", "--lesson", "10", "--yes")
    [backup] = holding(course, SAID)
    assert f"{backup}, a copy of the whole database" in narrow.err.partition("This stays:")[2]

    (course.home / "lessons.db.unfinished").write_bytes(SAID)  # as a killed migration leaves it
    assert backup in course.lessons("reset", "--yes").out
    assert (holding(course, SAID), mine.exists()) == ([], True)


def test_text_does_not_stay_in_the_files_free_space(course):
    """Debian builds SQLite to overwrite what it deletes. SQLite's own default is not to."""
    restore(course, "format-2.sql")
    with closing(sqlite3.connect(course.home / "lessons.db")) as connection:
        connection.execute("PRAGMA secure_delete=OFF")
        connection.execute("INSERT INTO lessons_texts VALUES ('1', '', ?)", ["Forgotten " * 9999])
        connection.commit()
        connection.executescript("DELETE FROM lessons_texts WHERE id = '1'")
    assert holding(course, b"Forgotten") == ["lessons.db"]
    assert course.lessons("reset", "--yes").out.endswith("Removed.\n")
    assert holding(course, b"Forgotten") + holding(course, SAID) == []


def test_a_database_that_is_refused_is_not_rewritten(course):
    restore(course, "format-2.sql")
    with closing(sqlite3.connect(file := course.home / "lessons.db")) as connection:
        connection.executescript("UPDATE lessons_versions SET version = '99'")
    before = file.read_bytes()
    result = course.lessons("reset", "--yes")
    assert (result.status, "newer release" in result.err, file.read_bytes()) == (1, True, before)


def test_only_that_users_bookings_go(course, server):
    for user, city in (("ada", "Porto"), ("bo", "Faro")):
        server.script += [call("book_ticket", city=city), "Done."]
        course.run("18", "Book it", flags=["--user", user])
    assert "the bookings of ada" in course.lessons("reset", "--yes", "--user", "ada").out
    assert course.bookings() == {"Faro": 1}


def send_orphan(url, project, attributes):
    """A span whose turn was killed before its root could be sent."""
    tracer = TracerProvider(resource=Resource({"openinference.project.name": project}))
    root = trace.set_span_in_context(tracer.get_tracer("test").start_span("turn"))
    (span := tracer.get_tracer("test").start_span("call", root, attributes=attributes)).end()
    protobuf = {"Content-Type": "application/x-protobuf"}
    content = encode_spans([span]).SerializeToString()
    httpx2.post(f"{url}/v1/traces", content=content, headers=protobuf).raise_for_status()


@pytest.mark.slow
def test_spans_with_no_root_and_playground_runs_are_removed_or_named(real_phoenix, tmp_path):
    url, project = phoenix_url(real_phoenix), "03-conversation-history"

    def users(name):
        spans = phoenix_get(url, f"projects/{name}/spans")
        return sorted(span["attributes"].get("user.id", "") for span in spans)

    assert real_phoenix.lessons("reset", "--yes").status == 0
    for attributes in ({"user.id": "ada"}, {"user.id": "bo"}, {}):
        send_orphan(url, project, attributes)
    send_orphan(url, "playground", {"input.value": SAID.decode()})
    until(lambda: users(project) == ["", "ada", "bo"] and users("playground"))

    visitor = Course(tmp_path, {"PHOENIX_COLLECTOR_ENDPOINT": url})
    staying = visitor.lessons("reset", "--yes").err
    assert "1 trace with no user's name" in staying
    assert "the Phoenix project playground" in staying
    assert (users(project), users("playground")) == (["", "bo"], [""])

    assert "project playground" in real_phoenix.lessons("reset", "--yes").out
    assert users(project) + users("playground") + holding(real_phoenix, SAID) == []
