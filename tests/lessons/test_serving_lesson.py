"""Lesson 22, over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
import json
import shlex
import signal
import subprocess
import threading

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.agents import REFUSAL
from copies import copy_of
from harness import call, of_kind, posix_only, roots, said, system_of, until
import httpx2
import psutil
import pytest
from serving import BOOK, booked, hold, stop, workers

pytestmark = posix_only

NO_CREDIT = Reply("Out of credit", status=400)
CUT = Reply("Half a", finish=None)
# Takes the place of the ledger's `hold`, and signals the lesson once, if a file says so.
TRAP = """(ledger := Ledger(lesson.db, "22-serving"))
    import os, pathlib, time
    def spring(moment, trap=pathlib.Path(__file__).with_name("trap")):
        if trap.exists() and trap.read_text().startswith(moment):
            number = int(trap.read_text().split()[-1])
            trap.unlink()
            os.kill(os.getpid(), number)
            time.sleep(0.5)
    def trapped(*booking, hold=ledger.hold):
        spring("before")
        is_new = hold(*booking)
        spring("after")
        return is_new
    ledger.hold = trapped
"""


@pytest.fixture
def serve(course, forking):
    yield from workers(course)


def read(served, name="trip", user="ada"):
    return served.http.get(f"/sessions/{name}/runs", params={"user_id": user})


def events_in(response):
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


def test_each_request_is_a_turn_of_its_own_user_and_a_refused_one_is_none(course, server, serve):
    served, fields = serve(), {"message": "hi", "user_id": "ada"}

    def post(key=None, **others):
        headers = {} if key is None else {"Authorization": key}
        return served.http.post(served.runs, data=fields | others, headers=headers)

    for answer, status, words in [
        (post(key=""), 401, "key"),
        (post(key="Bearer wrong"), 401, "key"),
        (served.http.get("/sessions/a/runs", headers={"Authorization": ""}), 401, "key"),
        (served.http.get("/chat/state?user_id=ada", headers={"Authorization": ""}), 401, "key"),
        (served.http.post(served.runs, data={"message": "Who am I?"}), 400, "`user_id`"),
        (post(session_id="a\0"), 400, "control character"),
        (post(background="true"), 400, "`background`"),
        (post(message="x" * 20_001), 400, "20000 characters"),
        (post(message="x" * 1_000_000), 413, "Too Large"),
        (read(served, "first"), 404, "no such session"),
    ]:
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
    port = httpx2.URL(served.url).port
    listening = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN"]
    assert {address.ip for address in listening if address.port == port} == {"127.0.0.1"}

    curl = shlex.split(served.printed.strip().splitlines()[0])
    first = json.loads(subprocess.run(curl, capture_output=True, check=True, env=course.env).stdout)
    assert first["content"] == "Reply 1."
    as_typed = "costs $$5 {user_id} " + "票" * 2300
    theirs = served.say(as_typed, "b:o", "first")
    served.say("Ada again", "ada", first["session_id"])
    served.say("Ada, with Bo's id", "ada", theirs["session_id"])
    assert [len(said(request)) for request in server.requests] == [1, 1, 3, 1]
    assert said(server.requests[1]) == [as_typed]
    assert [run["run_input"] for run in read(served, "first", "b:o").json()] == [as_typed]
    assert len(served.http.get(f"/sessions/{first['session_id']}/runs").json()) == 2
    assert read(served, first["session_id"], "b:o").status_code == 404

    stop(served)
    turns = course.turns()
    assert [(turn.user, turn.session) for turn in turns[:3]] == [
        (user, "first") for user in ("ada", "b:o", "ada")
    ]
    assert turns[2].calls[0].request == server.requests[2]
    assert first["metadata"] == {"traces": [turns[0].link], "notes": []}
    assert [(root.trace_id, root.attributes["user.id"]) for root in roots(server)] == [
        (turn.trace_id, turn.user) for turn in turns
    ]


def test_an_approval_counts_once_on_any_worker_and_a_refusal_stays(stored, server, serve):
    one, two = serve(), serve()
    server.script += [BOOK, BOOK]
    old, paused = one.say("Book Porto", "ada", "trip"), one.say("Yes, book it", "ada", "trip")
    assert (paused["status"], booked(one)) == ("PAUSED", {})
    assert one.answer(old, True).status_code == 409
    assert one.answer(paused, True, user_id="bo").status_code == 404
    assert one.answer(paused, True, tools=json.dumps([])).status_code == 409
    assert one.http.post(f"{one.runs}/{paused['run_id']}/cancel").is_success  # a late Stop

    forged = paused | {"tools": [paused["tools"][0] | {"tool_args": {"city": "Braga"}}]}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda worker: worker.answer(forged, True), [one, two] * 4))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    assert (booked(two), booked(two, "bo")) == ({"Porto": 1}, {})

    server.script += [call("book_ticket", city="Faro"), NO_CREDIT]
    paused = two.say("And Faro", "ada", "trip")
    assert "1 to Porto" in system_of(server.requests[-1])
    assert two.answer(paused, False).status_code == 502
    assert said(server.requests[-1])[-1] == REFUSAL
    repeats = [one.answer(paused, True, stream=stream) for stream in ("true", "false")]
    assert ([each.status_code for each in repeats], booked(one)) == ([409, 409], {"Porto": 1})

    # A run may pause again, and the answer to its first question is none to its second.
    server.script += [
        call("book_ticket", city="Faro"),
        call("book_ticket", city="Porto", tickets=2, run_context={"user_id": "bo"}),
    ]
    paused = one.say("Faro, or else one more to Porto", "ada", "trip")
    again = two.answer(paused, False).json()
    assert one.answer(paused, True).status_code == 409
    done = one.answer(again, True).json()
    assert said(server.requests[-1]).count(REFUSAL) == 1
    assert [tool["confirmed"] for tool in done["tools"]] == [False, True]
    assert (booked(one), len(done["metadata"]["traces"])) == ({"Porto": 2}, 3)

    stop(one), stop(two)
    approved = [turn for turn in stored.turns() if turn.said.startswith("Approved")]
    assert approved[0].said == 'Approved book_ticket(city="Porto")'
    assert [span.trace_id for span in of_kind(server, "TOOL")] == [t.trace_id for t in approved]
    assert len(stored.turns()) == len(server.requests)


def test_a_turn_that_fails_or_is_stopped_says_so_and_is_not_replayed(course, server, serve):
    served, fields = serve(), {"message": "Hi", "user_id": "ada", "session_id": "trip"}

    def post(stream):
        return served.http.post(served.runs, data=fields | {"stream": stream})

    loop = [call("get_fare", city="Porto")] * 6
    for replies, words in [
        ([NO_CREDIT], "credit"),
        ([CUT], ""),
        ([""], "empty"),
        (loop, "5 rounds"),
    ]:
        server.script += replies * 2
        whole, [*_, last] = post("false"), events_in(post("true"))
        assert (whole.status_code, last["event"], list(server.script)) == (502, "RunError", [])
        assert words in last["content"]
        assert whole.json()["detail"] == last["content"] == read(served).json()[-1]["content"]

    server.script += [Reply("Once upon", finish="length")]
    *_, last = events_in(post("true"))
    assert (last["event"], said(server.requests[-1])) == ("RunCompleted", ["Hi"])
    assert "cut off" in last["metadata"]["notes"][0]
    assert read(served).json()[-1]["metadata"] == last["metadata"]

    released, before = hold(server, "Too late."), len(server.requests)
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(post, "false")
        until(lambda: len(server.requests) == before + 1)
        served.http.post(f"{served.runs}/{read(served).json()[-1]['run_id']}/cancel")
        assert stopped.result().json()["detail"] == read(served).json()[-1]["content"]
        answers = [stopped, pool.submit(post, "true"), pool.submit(post, "false")]
        until(lambda: len(server.requests) == before + 3)
        served.process.send_signal(signal.SIGINT)
        assert all("Stopped" in answer.result().text for answer in answers)
    assert served.process.wait(60) == 0
    released.set()
    assert all("Stopped" in turn.error for turn in course.turns()[-3:])


def eager(request):
    """A model that books whenever it is asked to, whatever it has been told."""
    return BOOK if said(request)[-1] == "Book Porto" else "Fine."


def meet_fault(course, server, served, user, at, fault):
    """The user asks for a ticket and approves it, and the fault comes at that point.

    A fault is a signal or a bad reply. Returns the paused run, if it got that far.
    """
    has_come, paused = threading.Event(), None

    def respond(request):
        if at != ("asking" if eager(request) == BOOK else "replying"):
            return eager(request)
        has_come.set()
        if isinstance(fault, Reply):
            return fault
        served.process.send_signal(fault)
        served.process.wait(60)
        return "Too late."

    server.respond = respond
    trap = course.write("trap", f"{at} {fault}")
    with suppress(httpx2.TransportError):
        if "run_id" in (run := served.say("Book Porto", user, "trip")):
            paused = run
            assert served.answer(paused, True).status_code == 502
    assert has_come.is_set() or not trap.exists()
    trap.unlink(missing_ok=True)
    server.respond = eager
    return paused


def check_faults(course, server, start, faults):
    served = start()
    for number, (at, fault) in enumerate(faults):
        user = f"user {number}"
        paused = meet_fault(course, server, served, user, at, fault)
        if not isinstance(fault, Reply):
            served.process.wait(60)
            served = start()
        [run] = read(served, user=user).json()
        assert (run["run_input"], run["status"] == "COMPLETED") == ("Book Porto", False)
        assert not paused or served.answer(paused, True).status_code == 409
        # Ctrl-C does not end the thread that a tool is running on.
        has_booked = at != "asking" and (at, fault) != ("before", signal.SIGKILL)
        assert booked(served, user) == ({"Porto": 1} if has_booked else {}), (at, fault)

        paused = served.say("Book Porto", user, "trip")
        assert said(server.requests[-1]) == ["Book Porto"]
        assert ("1 to Porto" in system_of(server.requests[-1])) == has_booked
        assert served.answer(paused, True).json()["content"] == "Fine."
        assert booked(served, user) == {"Porto": 1}


def test_a_booking_is_not_forgotten_or_repeated_after_a_kill(course, server, serve):
    faults = [("replying", CUT), ("replying", signal.SIGKILL)]
    check_faults(course, server, serve, faults)


@pytest.mark.slow
def test_nor_after_any_fault_at_any_point(stored, server, serve):
    file = stored.edited("22", 'Ledger(lesson.db, "22-serving")\n', TRAP)
    signals = (signal.SIGINT, signal.SIGKILL)
    faults = [(at, fault) for at in ("asking", "replying") for fault in (NO_CREDIT, CUT, *signals)]
    faults += [(at, fault) for at in ("before", "after") for fault in signals]
    check_faults(stored, server, lambda: serve(file=file), faults)


@pytest.mark.slow
def test_nor_in_a_project_of_its_own(stored, server, serve):
    copy = copy_of(stored, "22")
    faults = [("replying", fault) for fault in (NO_CREDIT, CUT, signal.SIGINT, signal.SIGKILL)]
    check_faults(stored, server, lambda: serve(file=copy), faults)


@pytest.mark.slow
def test_thirty_users_book_at_once_on_two_workers(course, server, postgres, serve):
    course.env["LESSONS_DATABASE_URL"] = postgres.new_database()
    both, all_there = [serve(), serve()], threading.Barrier(30, timeout=120)
    port = httpx2.URL(both[0].url).port
    assert "is in use" in course.run("22", flags=["--port", port]).err

    def respond(request):
        all_there.wait()
        number = int(said(request)[0].strip("\0"))
        asks = call("book_ticket", city="Porto", tickets=number % 20 + 1)
        return asks if len(said(request)) == 1 else f"To {number}"

    def chat(number):
        paused = both[number % 2].say(f"{number}\0", f"user {number}", "same")
        return both[1 - number % 2].answer(paused, True).json()["content"]

    server.respond = respond
    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(chat, range(30))) == [f"To {number}" for number in range(30)]
    assert all(booked(both[0], f"user {n}") == {"Porto": n % 20 + 1} for n in range(30))
    logged = sorted((turn.user, len(turn.calls)) for turn in course.turns())
    assert logged == sorted([(f"user {number}", 1) for number in range(30)] * 2)
    until(lambda: len(roots(server)) == 60)
