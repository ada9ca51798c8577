"""Each file in docs/recipes.md, run as it stands, where our package cannot be imported."""

import json
import re
import sqlite3
import sys
from textwrap import dedent

from agent_lessons.exercises.scripted import Reply
from harness import ROOT, call, of_kind, phoenix_url, posix_only, said, system_of
import pytest

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"(?s)```python\n# (\w+\.py)\n(.*?)```", PAGE))
REFUSED = Reply("Out of credit", status=400)
PRELUDE = """
import logging, sys
sys.modules["agent_lessons"] = None
import base
for name in ("agno", "agno-team", "agno-workflow"):
    logging.getLogger(name).handlers = [logging.NullHandler()]

def attempt(function, *arguments):
    try:
        print(function(*arguments))
    except Exception as error:
        print("Raised:", error)
"""


@pytest.fixture
def run(course):
    for name, source in FILES.items():
        course.write(name, source)

    def run(code, status=0, **options):
        result = course.script(course.write("try_it.py", PRELUDE + dedent(code)), **options)
        assert result.status == status, result.err
        return result.out.splitlines()

    return run


def test_each_lesson_has_a_recipe_and_each_block_is_a_file():
    assert re.findall(r"(?m)^## (\d+)\. ", PAGE) == [str(number) for number in range(11, 23)]
    assert len(FILES) == PAGE.count("```python") == 13


def test_the_base_traces_sends_the_words_as_typed_and_raises_a_failure(run, server):
    server.script += ["Yes.", REFUSED]
    out = run("""
        base.trace_to_phoenix("plain")
        agent = base.make_agent("Be brief.")
        for _ in range(2):
            attempt(base.reply_of, agent.run("Is $$x$$ in {user_id}?", user_id="one"))
    """)
    assert out == ["Yes.", "Raised: The run gave no reply: Out of credit"]
    assert said(server.requests[0]) == ["Is $$x$$ in {user_id}?"]
    assert [span.project for span in of_kind(server, "AGENT")] == ["plain"] * 2


def test_11_replaces_a_fact_and_keeps_users_apart(run, server):
    for homes in (["Coimbra"], ["Braga"], [], []):
        facts = [{"topic": "home", "value": home} for home in homes]
        server.script += ["Noted.", json.dumps({"facts": facts})]
    run("""
        from memory import ask
        for user in ("one", "one", "one", "two"):
            ask(user, "Hello")
    """)
    mine, theirs = system_of(server.requests[4]), system_of(server.requests[6])
    assert ("home: Braga" in mine, "Coimbra" in mine, "Braga" in theirs) == (True, False, False)


def test_12_books_only_after_a_yes(run, server, course):
    for city in ("Faro", "Porto"):
        server.script += [call("book_ticket", city=city), "Very well."]
    run("from approval import ask; ask('Faro'); ask('Porto')", stdin="n\ny\n")
    assert "did not allow" in said(server.requests[1])[-1]
    assert (course.folder / "bookings.txt").read_text() == "'Porto'\n"


def test_13_calls_the_servers_tool_and_stops_without_one(run, server):
    server.script += [call("departures", city="Porto"), "At 08:39."]
    timetable = ROOT / "tools" / "agent_lessons" / "timetable_server.py"
    out = run(f"""
        import asyncio
        from mcp_tools import ask
        attempt(asyncio.run, ask("When?", {sys.executable!r}, "-P", {str(timetable)!r}))
        attempt(asyncio.run, ask("When?", {sys.executable!r}, "-c", "pass"))
    """)
    assert "08:39" in said(server.requests[1])[-1]
    assert (out[0], out[1][:7], len(server.requests)) == ("At 08:39.", "Raised:", 2)


def test_14_routes_and_takes_no_error_for_a_reply(run, server):
    food, nobody = (call("delegate_task_to_member", member_id=m, task="?") for m in ("food", "x"))
    server.script += [food, "Cod.", food, REFUSED, nobody]
    out = run("from team import ask\nfor _ in range(3): attempt(ask, 'What to eat?')")
    assert "expert on food" in system_of(server.requests[1])
    assert [line[:7] for line in out[:3]] == ["Cod.", "Raised:", "Raised:"]


def test_15_sends_a_window_and_a_summary(run, server):
    server.script += ["A", "B", "C", "Seat 47.", "D", "Seat 47, still."]
    run("from budget import ask\nfor line in 'abcd': ask('trip', line)")
    assert said(server.requests[3]) == ["Notes: none\nUser: a\nAssistant: A"]
    assert said(server.requests[4]) == ["b", "B", "c", "C", "d"]
    assert "Seat 47." in system_of(server.requests[4])
    assert said(server.requests[5]) == ["Notes: Seat 47.\nUser: b\nAssistant: B"]


@pytest.mark.slow
def test_16_scores_and_gives_no_score_when_a_case_fails(run, server, course, real_phoenix):
    course.env["PHOENIX_COLLECTOR_ENDPOINT"] = phoenix_url(real_phoenix)
    server.respond = lambda sent: REFUSED if "Fail" in str(sent) and "week" in str(sent) else "7"
    out = run("""
        import contextlib, io
        from evals import score
        with contextlib.redirect_stdout(io.StringIO()):
            share = score("recipe", "Be brief.")
        print(share)
        with contextlib.redirect_stdout(shown := io.StringIO()), contextlib.redirect_stderr(shown):
            attempt(score, "failing recipe", "Fail.")
        print(shown.getvalue().splitlines()[-1])
    """)
    assert out == ["0.5", "Raised: Some cases did not run, so there is no score."]


def test_17_sends_only_the_passage_that_is_close(run, server, course):
    course.write("notes/island.md", "\ufeffLast boat leaves at 18:00.\n\nDogs need a muzzle.\n")
    server.script += [call("search_notes", query="last boat"), "At 18:00."]
    embedder = {"EMBEDDING_BASE_URL": f"{server.url}/v1", "EMBEDDING_MODEL_ID": "scripted"}
    run("from retrieval import agent; base.reply_of(agent.run('When?'))", **embedder)
    found = json.loads(said(server.requests[1])[-1])
    assert found == [{"source": "island.md", "text": "Last boat leaves at 18:00."}]


def test_18_masks_and_asks_once_it_has_read_a_stranger(run, server):
    book = call("book_ticket", city="Faro")
    server.script += [book, call("read_reviews", hotel="Mar"), "Clean.", book, "No."]
    run("from guards import ask; ask('s', '4111 1111 1111 1111'); ask('s', 'Hi')", stdin="n\n")
    assert said(server.requests[0]) == ["[card number]"]
    assert said(server.requests[1])[-1] == "Booked a ticket to Faro."
    assert "did not allow" in said(server.requests[4])[-1]


def test_19_joins_both_tips_and_stops_if_an_expert_fails(run, server):
    def respond(request):
        task = system_of(request)
        return REFUSED if "food" in task and said(request) == ["Faro"] else f"Did: {task}"

    server.respond = respond
    out = run("""
        import contextlib, io
        from workflow import ask
        attempt(ask, "Braga")
        with contextlib.redirect_stderr(io.StringIO()):
            attempt(ask, "Faro")
    """)
    assert re.search(r"(?s)on food.*on transport", said(server.requests[2])[0])
    assert out == ["Did: Join these tips into one sentence.", "Raised: An expert failed."]
    assert len(server.requests) == 5


@posix_only
@pytest.mark.parametrize("end", ["killed", "failed"])
def test_20_goes_on_from_its_checkpoint_and_books_nothing_twice(run, server, course, end):
    porto, faro = call("book_ticket", city="Porto"), call("book_ticket", city="Faro")
    if end == "killed":
        server.script += [porto, faro]
        dying = """
            import os, resume
            def die_after_faro(function, arguments):
                result = function(**arguments)
                return os.kill(os.getpid(), 9) if "Faro" in result else result
            resume.agent.tool_hooks = [die_after_faro]
            resume.ask("trip", "Porto and Faro")
        """
        run(dying, status=137 if sys.platform == "linux" else -9)
    else:
        server.script += [porto, REFUSED]
        run("from resume import ask; attempt(ask, 'trip', 'Porto and Faro')")
    server.script += [faro, "Both booked."]
    out = run("from resume import resume\nfor trip in 'trip', 'trip', 'new': print(resume(trip))")
    assert out == ["Both booked.", "None", "None"]
    assert said(server.requests[2])[-1] == "This trip has its ticket to Porto."
    tickets = sqlite3.connect(course.folder / "tickets.db").execute("SELECT key FROM tickets")
    assert sorted(tickets) == [("trip/faro",), ("trip/porto",)]


def test_21_tries_again_in_the_sandbox_and_hides_its_hidden_test(run, server):
    bodies = ["open('base.py').read()", "4", "n * 2", "10**5000", "n +", "n"]
    server.script += [json.dumps({"code": f"def double(n): return {body}"}) for body in bodies]
    out = run("""
        from coder import solve
        for _ in range(2):
            attempt(solve, "Write double(n).", {"double(2)": 4}, {"double(51)": 102})
    """)
    assert out[0] == "def double(n): return n * 2"
    assert out[1].endswith("The last: double(2) gave 2, but should give 4")
    assert "double(2) raised" in said(server.requests[1])[-1]
    assert "wrong for other inputs" in said(server.requests[2])[-1]
    assert "double(51)" not in str(server.requests)


def test_22_takes_the_user_from_the_key_and_masks_over_http(run, server):
    server.script += ["A", "B", "C", REFUSED]
    code = """
        from fastapi.testclient import TestClient
        from serve import app
        for key in ("k1", "k2", "k1", "k1", "wrong"):
            body = {"message": f"{key} has 4111111111111111", "user_id": "one"}
            login = {"Authorization": f"Bearer {key}"}
            print(TestClient(app).post("/chat/first", json=body, headers=login).status_code)
    """
    assert run(code, CHAT_KEYS='{"k1": "one", "k2": "two"}') == ["200"] * 3 + ["502", "401"]
    assert said(server.requests[1]) == ["k2 has [card number]"]
    assert said(server.requests[2]) == ["k1 has [card number]", "A", "k1 has [card number]"]
