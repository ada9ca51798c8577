"""A booking meets a fault at each point. The tickets bought and the history must then agree."""

from contextlib import suppress
import json
import signal
import threading

from agent_lessons.agno_support.effects import NOT_RUN
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
from agent_lessons.record.open_turn import UNKNOWN
from harness import Terminal, call, path_of, posix_only, said, until
import httpx2
import pytest

pytestmark = posix_only

ASK = "Book a ticket to Faro"
# Put before a lesson's code. It signals the lesson once, inside the tool, if a file says so.
TRAP = """
import contextlib, os, pathlib, signal, time
def _spring(moment, trap=pathlib.Path(__file__).with_name("trap")):
    if trap.exists() and trap.read_text().startswith(moment):
        number = int(trap.read_text().split()[-1])
        trap.unlink()
        os.kill(os.getpid(), number)
        time.sleep(1)
@contextlib.contextmanager
def _booking(file):
    with file:
        _spring("before the effect")
        yield file
    _spring("after the effect")
def _open(path, mode="r", *args, _open=pathlib.Path.open, **options):
    file = _open(path, mode, *args, **options)
    return _booking(file) if (path.parent.name, mode) == ("files", "a") else file
pathlib.Path.open = _open
"""
SIGNALS = {"ctrl-c": signal.SIGINT, "kill": getattr(signal, "SIGKILL", None)}
FAULTS = [
    *((at, fault) for at in ("asking", "replying") for fault in ("error", "cut", *SIGNALS)),
    *((at, fault) for at in ("before the effect", "after the effect") for fault in SIGNALS),
]
QUICK = [("12", "replying", "error"), ("18", "after the effect", "kill"), ("22", "replying", "cut")]


def bookings(course):
    return sum(file.read_text().count("Faro") for file in course.home.glob("files/*.txt"))


def results(request, tool="book_ticket"):
    """What the request tells the model of each call of the tool."""
    found, names = [], {}
    for message in request["messages"]:
        names |= {made["id"]: made["function"]["name"] for made in message.get("tool_calls") or []}
        if message["role"] == "tool" and names[message["tool_call_id"]] == tool:
            found.append(message["content"])
    return found


def known_bookings(request):
    return sum("Faro" in result and not result.startswith("Not") for result in results(request))


def eager(request):
    """A model that books unless it knows of a booking, even if told that there may be one."""
    last = request["messages"][-1]
    if said(request)[-1] == "Thanks" or known_bookings(request) or "not allow" in last["content"]:
        return "Fine."
    has_a_plan = "write_plan" in json.dumps(request["tools"])
    if has_a_plan and not results(request, "write_plan"):
        return call("write_plan", cities=["Faro"])
    return call("book_ticket", city="Faro")


class AtATerminal:
    def __init__(self, course, file):
        self.course, self.file, self.seen, self.allows = course, file, "", True
        self.start()

    def start(self, *flags):
        self.terminal, self.answered = Terminal(self.course, self.file, *flags), 0
        self.process = self.terminal.process
        self.wait(0)

    def wait(self, prompts):
        def is_ready():
            text = self.terminal.text
            if text.endswith("[y/N]") and text.count("[y/N]") > self.answered:
                self.answered += 1
                self.terminal.type("y\r" if self.allows else "n\r")
            has_a_prompt = text.endswith("You>") and text.count("You>") > prompts
            return has_a_prompt or self.process.poll() is not None

        until(is_ready, lambda: self.terminal.text)
        self.seen += " ".join(self.terminal.text.split())

    def say(self, line):
        prompts = self.terminal.text.count("You>")
        self.terminal.say(f"{line}\r")
        self.wait(prompts)

    def come_back(self):
        if self.process.poll() is not None:
            self.start("--continue")


class OverHttp:
    def __init__(self, course, file):
        self.course, self.file, self.seen, self.allows = course, file, "", True
        self.paused = None
        self.start()

    def start(self):
        with (self.course.folder / "served.log").open("ab") as log:
            self.served = ServedLesson(self.file, self.course.env, log)
        self.process = self.served.process
        self.course.own(self.process)

    def answer(self, **changed):
        tools = [tool | {"confirmed": self.allows} | changed for tool in self.paused["tools"]]
        fields = {"tools": json.dumps(tools), "user_id": "ada", "stream": "false"}
        url = f"{self.served.runs}/{self.paused['run_id']}/continue"
        answer = self.served.http.post(url, data=fields | {"session_id": self.paused["session_id"]})
        self.seen += answer.text
        return answer

    def say(self, line):
        with suppress(httpx2.TransportError):
            run = self.served.say(line, "ada", "trip")
            self.seen += str(run["content"])
            if run.get("status") == "PAUSED":
                self.paused = run
                self.answer()

    def come_back(self):
        if self.was_signalled:
            self.process.wait(60)
            self.start()
        if self.paused:  # the page may still have the old button
            allows, self.allows = self.allows, True
            assert self.answer().status_code == 409
            self.allows = allows


def cases():
    for lesson in ("12", "18", "20", "22"):
        for at, fault in FAULTS:
            marks = () if (lesson, at, fault) in QUICK else pytest.mark.slow
            yield pytest.param(lesson, at, fault, marks=marks)


@pytest.mark.parametrize(("lesson", "at", "fault"), list(cases()))
def test_a_booking_is_never_forgotten_or_repeated(stored, server, forking, lesson, at, fault):
    file = stored.write(path_of(lesson).name, TRAP + path_of(lesson).read_text(encoding="utf-8"))
    learner = (OverHttp if lesson == "22" else AtATerminal)(stored, file)
    learner.was_signalled, has_failed = fault in SIGNALS, threading.Event()

    def respond(request):
        reply = eager(request)
        is_asking = isinstance(reply, Reply) and reply.calls[0][0] == "book_ticket"
        is_now = {"asking": is_asking, "replying": known_bookings(request)}.get(at)
        if has_failed.is_set() or not is_now:
            return reply
        has_failed.set()
        if fault in SIGNALS:
            learner.process.send_signal(SIGNALS[fault])
            threading.Event().wait(1)
        return Reply("Half a", finish=None) if fault == "cut" else Reply("No credit", status=400)

    server.respond = respond
    if "effect" in at:
        stored.write("trap", f"{at} {SIGNALS[fault]:d}")
    learner.say(ASK)
    assert has_failed.is_set() or ("effect" in at and not (stored.folder / "trap").exists())
    if at == "replying" and fault != "kill":
        assert 'book_ticket(city="Faro") did run' in learner.seen.replace('\\"', '"')

    # A server that is stopping lets its requests finish, so there the tool is not cut off.
    is_unknowable = "effect" in at and (lesson, fault) != ("22", "ctrl-c")
    learner.allows = not is_unknowable
    learner.come_back()
    learner.say(ASK)
    learner.say("Thanks")
    history = server.requests[-1]
    assert said(history)[-1] == "Thanks"
    if is_unknowable:
        assert "may or may not have run" in learner.seen
        assert any(UNKNOWN in results(request) for request in server.requests)
        assert (bookings(stored), known_bookings(history)) == (at == "after the effect", 0)
    else:
        assert (bookings(stored), known_bookings(history)) == (1, 1)


def test_over_http_only_the_saved_call_runs_and_only_while_it_waits(course, server, forking):
    learner = OverHttp(course, path_of("22"))
    server.respond = eager

    def paused(session):
        return learner.served.say(ASK, "ada", session)

    learner.paused = paused("refused")
    learner.answer(confirmed="false")
    assert (bookings(course), course.turns()[-1].said.split()[0]) == (0, "Refused")

    learner.paused, newer = paused("twice"), paused("twice")
    assert learner.answer().status_code == 409
    learner.paused = newer
    learner.answer(tool_args={"city": "Braga"})
    [file] = course.home.glob("files/*.txt")
    assert file.read_text() == "One ticket to Faro\n"


def test_a_kill_at_the_second_approval_keeps_the_first_booking(course, server):
    server.script += [call("book_ticket", city="Faro"), call("book_ticket", city="Porto")]
    terminal = Terminal(course, "12")
    terminal.say("Book Faro and Porto\r")
    terminal.wait_for("[y/N]")
    terminal.type("y\r")
    terminal.wait_for("[y/N]", 2)
    terminal.process.kill()
    terminal.process.wait()
    course.run("12", "Where was I?", flags=["--continue"])
    booked, waiting = results(server.requests[-1])
    assert ("Faro" in booked, waiting, bookings(course)) == (True, NOT_RUN, 1)


def test_a_new_session_is_told_what_a_killed_one_had_done(course, server):
    file = course.write("mine.py", TRAP + path_of("18").read_text(encoding="utf-8"))
    course.write("trap", f"after the effect {SIGNALS['kill']:d}")
    server.respond = eager
    course.run(file, ASK)
    assert "may or may not have run" in " ".join(course.run(file).err.split())


def test_one_process_owns_a_run(stored, server):
    released = threading.Event()

    def respond(request):
        if results(request, "write_plan"):
            released.wait(120)
        return eager(request)

    server.respond = respond
    first = stored.launch("20")
    first.stdin.write(f"{ASK}\n".encode())
    first.stdin.flush()
    until(lambda: len(server.requests) == 2)
    second = stored.run("20", flags=["--continue"])
    released.set()
    first.communicate()
    assert ("Another process is working" in second.err, second.status) == (True, 1)
    assert (bookings(stored), len(server.requests)) == (1, 3)


def test_a_list_of_messages_keeps_a_failed_turns_tools(course, server):
    server.script += [call("calculate", expression="6*7"), Reply("No credit", status=400)]
    result = course.run("06", "Six sevens?", "Well?")
    assert "did run" in " ".join(result.err.split())
    [kept] = results(server.requests[-1], "calculate")
    assert "42" in kept
