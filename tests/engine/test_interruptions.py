"""Whenever Ctrl-C or a signal arrives, the turn is saved or not, and the screen says which."""

import random
import signal
import threading

from harness import Terminal, posix_only, said, until
import pytest

pytestmark = posix_only


def interrupt_near_the_end(server, chance, interrupt, is_over=None):
    """From just before the reply leaves the server until well after the turn is saved."""
    timers = []

    def respond(request):
        if said(request)[-1].startswith("line"):
            timer = threading.Timer(chance.choice([0.01, 0.03, 0.1]) * chance.random(), interrupt)
            if is_over and len(timers) == 1:  # surely too late
                timer = threading.Thread(target=lambda: until(is_over) and interrupt())
            timer.start()
            timers.append(timer)
            if is_over and len(timers) == 1:  # surely in time
                timer.join()
                until(is_over)
        return "A reply of several words."

    server.respond = respond
    return timers


@pytest.mark.parametrize(
    ("lesson", "moments"),
    [
        ("10", 12),
        *(
            pytest.param(n, m, marks=pytest.mark.slow)
            for n, m in [("10", 80), ("06", 30), ("13", 30)]
        ),
    ],
)
def test_ctrl_c_at_any_moment(course, server, lesson, moments):
    flags = ["--session", "s"] * (lesson != "06")
    terminal = Terminal(course, lesson, *flags, keeps_output=True)
    timers = interrupt_near_the_end(
        server,
        random.Random(moments),
        lambda: terminal.type("\x03"),
        lambda: len(course.turns()) == len(timers) > 0,
    )
    kept = []
    for number in range(moments):
        seen = len(terminal.raw)
        terminal.say(f"line {number}\r")
        until(lambda: len(timers) > number, lambda: terminal.text, 30)  # noqa: B023
        timers[number].join()
        terminal.settle()
        screen = terminal.raw[seen:].decode(errors="replace")
        assert screen.count("/redirects/traces/") == 1, terminal.text
        assert "Traceback" not in screen and "database" not in screen, terminal.text
        kept += [f"line {number}"] * ("not kept" not in screen)
    terminal.say("last\r")
    terminal.settle()
    terminal.say("/exit\r")
    assert terminal.exit_status() == 0
    assert 0 < len(kept) < moments
    assert [turn.said for turn in course.turns() if "not kept" not in turn.error] == [*kept, "last"]
    replayed = [line for line in said(server.requests[-1]) if line.startswith("line")]
    assert replayed == kept


def test_ctrl_c_while_a_generator_is_collected_cancels_the_turn_with_no_traceback(course):
    source = """
    import signal
    from agent_lessons import start
    def stream():
        try:
            yield "Half"
        finally:
            signal.raise_signal(signal.SIGINT)
    with start(__file__) as lesson:
        lesson.chat(lambda line: next(stream()))
    """
    result = course.run(course.write("mine.py", source), "hi")
    assert (result.status, "Cancelled" in result.err) == (130, True)


def test_ctrl_c_that_just_misses_its_turn_does_not_end_the_chat(course):
    source = """
    import signal
    from agent_lessons import start
    def just_too_soon(line):
        signal.raise_signal(signal.SIGINT)
        return line
    with start(__file__) as lesson:
        lesson.chat(str.upper, mask=just_too_soon)
    """
    terminal = Terminal(course, course.write("mine.py", source))
    terminal.say("still here\r")
    terminal.wait_for("STILL HERE")
    terminal.say("/exit\r")
    assert terminal.exit_status() == 0


@pytest.mark.parametrize("moments", [3, pytest.param(15, marks=pytest.mark.slow)])
def test_a_signal_at_any_moment(course, server, moments):
    chance, kept = random.Random(moments), []
    for number in range(moments):
        process = course.launch("10", "--session", "s")
        sent = chance.choice([signal.SIGINT, signal.SIGTERM])
        interrupt_near_the_end(server, chance, lambda: process.send_signal(sent))  # noqa: B023
        process.stdin.write(f"line {number}\n".encode())
        process.stdin.flush()
        assert process.wait(60) == 128 + sent
        screen = process.stderr.read().decode()
        assert screen.count("/redirects/traces/") == 1, screen
        assert "Traceback" not in screen, screen
        kept += [f"line {number}"] * ("not kept" not in screen)
    course.run("10", "last", flags=["--session", "s"])
    assert said(server.requests[-1])[::2] == [*kept, "last"]
