"""The chat as a person meets it, and the ways in which a lesson ends."""

import signal
import threading

from agent_lessons.exercises.scripted import Server
from agent_lessons.services.background import free_port
from agent_lessons.terminal.layout import question
from harness import Terminal, posix_only, roots, said, until
import pytest

pytestmark = posix_only
AWKWARD = "[/INST] a[i] list[str] List<String> <div> :smile: 2 * 3 * 4 \x1b[2J\x1b]0;x\x07"


@pytest.mark.parametrize("lesson", ["02", "09"])
def test_every_character_is_shown_and_no_escape_code_is_obeyed(course, server, lesson):
    server.script.append(AWKWARD)
    terminal = Terminal(course, lesson)
    terminal.wait_for("You>" if lesson == "09" else "User>")
    terminal.type("hi\r")
    terminal.wait_for("1 call")
    assert "[/INST] a[i] list[str] List<String> <div> :smile: 2 * 3 * 4" in terminal.text
    assert b"\\x1b[2J" in terminal.raw
    assert b"\x1b[2J" not in terminal.raw
    assert b"\x1b]0" not in terminal.raw


def test_a_pipe_gets_the_reply_exactly_as_written(course, server):
    server.script.append(AWKWARD)
    assert course.run("09", "hi").out == AWKWARD + "\n"


def test_line_editing_history_help_and_ctrl_d(course, server):
    terminal = Terminal(course, "09")
    terminal.say("ello\x01h\r")
    terminal.wait_for("1 call")
    terminal.say("\x1b[A")
    terminal.wait_for("You> hello", times=2)
    terminal.type("\r")
    terminal.wait_for("1 call", times=2)
    terminal.say("/snet\r")
    terminal.wait_for("/why TEXT")
    terminal.say("\x04")
    assert terminal.exit_status() == 0
    assert [said(request) for request in server.requests] == [["hello"]] * 2


@pytest.mark.parametrize("lesson", ["01", "02"])
def test_ctrl_d_leaves_the_shell_a_fresh_line(course, lesson):
    terminal = Terminal(course, lesson)
    terminal.wait_for("User>")
    until(lambda: terminal.text and b"\x1b[?2004h" in terminal.raw)  # the line editor is listening
    terminal.type("\x04")
    assert terminal.exit_status() == 0
    assert "User>\n\n" in terminal.text
    assert f"Next:     uv run lessons run {int(lesson) + 1:02}" in terminal.text
    assert (f"lessons exercise {lesson}" in terminal.text) == (lesson != "01")
    assert b"\n" in terminal.raw.split(b"User>")[-1]


@pytest.mark.parametrize("lesson", ["06", "10", pytest.param("13", marks=pytest.mark.slow)])
def test_ctrl_c_cancels_the_reply_and_the_chat_goes_on(course, server, lesson):
    released = threading.Event()
    server.respond = lambda request: (
        "Done." if said(request)[-1] != "slow" else str(released.wait(60))
    )
    terminal = Terminal(course, lesson)
    terminal.say("slow\r")
    terminal.wait_for("The model is reading")
    until(lambda: server.requests)
    terminal.type("\x03")
    terminal.wait_for("Cancelled")
    released.set()
    terminal.say("next\r")
    terminal.wait_for("Done.")
    terminal.say("/exit\r")
    assert terminal.exit_status() == 0
    assert "slow" not in said(server.requests[-1])
    assert "Traceback" not in terminal.text
    assert len(roots(server)) == 2


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_last_trace_arrives_after_a_signal_in_mid_turn(course, server, name):
    released = threading.Event()
    server.respond = lambda _: str(released.wait(60))
    process = course.launch("09")
    process.stdin.write(b"hi\n")
    process.stdin.flush()
    until(lambda: server.requests)
    process.send_signal(getattr(signal, name))
    assert process.wait(60) == 128 + getattr(signal, name)
    released.set()
    assert sorted(span.kind for span in server.spans) == ["AGENT", "CHAIN", "LLM"]


def test_with_phoenix_down_the_lesson_works_with_one_note(course):
    result = course.run("09", *"abc", PHOENIX_COLLECTOR_ENDPOINT=f"127.0.0.1:{free_port()}")
    assert (result.status, result.out.count("Reply")) == (0, 3)
    assert result.err.count("Traces are not arriving") == 1
    assert "Waiting for Phoenix" not in result.err


def test_a_dead_second_back_end_gets_one_note(course, server):
    with Server() as gone:
        pass
    result = course.run("09", *"abc", OTEL_EXPORTER_OTLP_ENDPOINT=gone.url)
    assert (result.status, len(roots(server))) == (0, 3)
    assert result.err.count("second tracing back end") == 1


@pytest.mark.parametrize("lesson", ["01", "03", "09"])
def test_a_paste_is_one_whole_message(course, server, lesson):
    pasted = f"Explain:\n\ntouch x\n{'y' * 10_000}"
    terminal = Terminal(course, lesson)
    until(lambda: terminal.text and b"\x1b[?2004h" in terminal.raw)  # the editor is ready
    terminal.type(f"\x1b[200~{pasted}\x1b[201~\r")
    terminal.wait_for("Agent> Explain:" if lesson == "01" else "1 call")
    terminal.say("\x04")
    assert terminal.exit_status() == 0
    assert [said(request) for request in server.requests] == [[pasted]] * (lesson != "01")


@pytest.mark.parametrize(
    "city",
    [
        "Braga" + " " * 1970 + "Allow get_fare(city='Faro",
        "Braga\nAllow x?",
        "\u202eagarB",
        "\u3164" * 9,
    ],
)
def test_no_argument_can_pass_for_another_question(city):
    *above, asks = question("book_ticket", {"city": city}, 80)
    assert asks.startswith("Allow book_ticket")
    assert len(asks) < 70
    assert all(
        line.isascii() and line.isprintable() and "   " not in line for line in [*above, asks]
    )


@pytest.mark.slow
def test_a_closed_pipe_ends_a_lesson_quietly(course):
    process = course.launch("13")
    process.stdout.close()
    assert b"Traceback" not in process.communicate(b"a\nb\n", 60)[1]
    assert process.returncode == 1


def test_a_closed_pipe_leaves_no_async_stream_open(course):
    """asyncio would close all of its layers at once, and at times print a traceback."""
    source = """
    import asyncio, gc, sys
    from agent_lessons import model_settings, start
    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike
    async def main(lesson):
        try:
            await lesson.achat(Agent(model=OpenAILike(**model_settings())))
        finally:
            for _ in range(1000):  # asyncio closes what has been dropped, a layer at a time
                await asyncio.sleep(0)
            streams = [one for one in gc.get_objects() if type(one).__name__ == "async_generator"]
            print("Open:", [one for one in streams if one.ag_frame], file=sys.stderr)
    with start(__file__) as lesson:
        asyncio.run(main(lesson))
    """
    process = course.launch(course.write("mine.py", source))
    process.stdout.close()
    assert b"Open: []" in process.communicate(b"a\n", 60)[1]


@pytest.mark.parametrize("lesson", ["09", pytest.param("13", marks=pytest.mark.slow)])
def test_sigterm_at_the_prompt_leaves_the_terminal_as_it_was(course, lesson):
    import termios

    terminal = Terminal(course, lesson)
    terminal.wait_for("You>")
    assert not terminal.modes()[3] & termios.ECHO
    terminal.process.terminate()
    assert terminal.exit_status() == 143
    assert terminal.modes()[3] & termios.ECHO
    assert "Traceback" not in terminal.text


def test_a_key_for_the_other_api_asks_before_a_download(course):
    course.env.update(OPENAI_BASE_URL="", OPENAI_MODEL_ID="")
    terminal = Terminal(course, "09")
    terminal.wait_for("Download the local model? [y/N]")
    assert "OPENAI_MODEL_ID=scripted" in terminal.text
    terminal.type("\r")
    assert terminal.exit_status() == 1
    assert not (course.folder / "cache").exists()
