"""`lessons play`: the learner is the model."""

import json
import re
import subprocess

from agent_lessons import catalog
from harness import ROOT, Terminal, booking, facts, phoenix_url, posix_only, roots, until
import httpx2
import pytest

COMMAND = ROOT / "tests" / "lessons_command.py"


def play(course, lesson, *lines, **settings):
    return course.lessons("play", lesson, stdin="".join(f"{line}\n" for line in lines), **settings)


def test_piped_lines_alternate_and_the_turns_are_saved_and_traced_as_played(course, server):
    result = play(course, "10", "I am Ada.", "Hello, \\", "Ada.", "Who am I?", "Ada.")
    assert (result.status, result.out) == (0, "Hello, \nAda.\nAda.\n")
    assert re.search(r"2 user +I am Ada\..*3 assistant +Hello.*4 user +Who am I", result.err, re.S)
    assert "played by you" in result.err
    assert not server.requests
    assert [turn.attributes["output.value"] for turn in roots(server)][-1] == "Ada."
    assert all(":played-" in turn.attributes["session.id"] for turn in roots(server))
    turn = json.loads(course.lessons("show", "last", "--json").out)
    assert (turn["played"], turn["tokens_in"], turn["calls"][0]["model"]) == (True, None, "played")
    assert "session played-" in course.lessons("log").out


def test_a_tool_is_picked_by_name_and_its_arguments_are_asked_for(local):
    lines = ["Fare?", "get_fare", "Porto", 'get_fare {"city": "Oz"}', "get_fare is my tool."]
    result = play(local, "12", *lines, "Book", "book_ticket", "Faro", "2", "No.")
    assert result.out == "get_fare is my tool.\nNo.\n"
    assert "tickets: How many the user wants" in result.err
    first, second = local.turns()
    assert '"fare": 27' in first.calls[1].messages[-1].content
    assert "No trains go to Oz" in first.calls[2].messages[-1].content
    assert second.calls[0].reply.tool_calls == ('book_ticket({"city": "Faro", "tickets": 2})',)
    assert not list((local.folder / "cache").rglob("*"))


def test_input_that_ends_before_the_reply_fails_the_turn(course):
    result = play(course, "09", "Hello")
    assert (result.status, "No reply was typed" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("lesson", "needs"), [("01", "calls no model"), ("17", "embedding"), ("30", "and the rerank")]
)
def test_the_others_say_what_they_need(course, lesson, needs):
    small = ("EMBEDDING_URL", "EMBEDDING_MODEL_ID", "RERANK_URL", "RERANK_MODEL_ID")
    result = play(course, lesson, **{f"LESSONS_{name}": "" for name in small})
    assert (result.status, needs in result.err) == (2, True)


TYPED = {
    "05": ["Fare?", "Action: lookup: Porto", "Answer: Yes."],
    "07": ["To Porto", booking(), "To Faro", booking("Faro")],
    "11": ["I live in Braga.", "Yes.", facts(home="Braga")],
    "14": ["Food?", "delegate_task_to_member", "food", "A dish?", "Yes."],
    "19": ["Plan a day.", "One.", "Two.", "Yes."],
    "21": ["Write f(n). f(2) == 4; f(3) == 6", "def f(n):\\", "    return n * 2"],
    "24": ["When?", "Soon.", "Yes."],
}
CHATS = [one.number for one in catalog.originals() if one.name not in catalog.NO_CHAT]


@pytest.mark.slow
@pytest.mark.parametrize("lesson", CHATS)
def test_each_chat_can_be_played(course, server, lesson):
    result = play(course, lesson, *TYPED.get(lesson, ["Does a dog need a muzzle?", "Yes."]))
    assert result.status == 0, result.err
    assert [(turn.played, turn.tokens_in) for turn in course.turns()][-1] == (True, None)
    assert not server.requests


@pytest.mark.slow
def test_so_can_the_evals(course, real_phoenix):
    result = play(course, "16", *["Yes"] * 40, PHOENIX_COLLECTOR_ENDPOINT=phoenix_url(real_phoenix))
    assert (result.status, "judge: 4/4" in result.out) == (0, True), result.err


@pytest.mark.slow
def test_so_can_the_server(course):
    process = course.launch(COMMAND, "play", "22", "--port", "0", stderr=subprocess.DEVNULL)
    process.stdin.write(b"Hello, Ada.\n")
    process.stdin.flush()
    links = (re.search(r"(http\S+)/chat#.*key=(\w+)", line.decode()) for line in process.stdout)
    url, key = next(filter(None, links)).groups()
    form = {"message": "Hi", "user_id": "ada", "session_id": "a", "stream": "false"}

    def answer():
        try:
            headers = {"Authorization": f"Bearer {key}"}
            return httpx2.post(
                f"{url}/agents/assistant/runs", data=form, headers=headers, timeout=60
            )
        except httpx2.ConnectError:
            return None

    assert until(answer).json()["content"] == "Hello, Ada."


@posix_only
def test_at_a_terminal_ctrl_c_ends_the_turn_and_the_next_line_is_the_users(course):
    terminal = Terminal(course, COMMAND, "play", "06")
    terminal.say("Fare?\r")
    terminal.wait_for("\nModel>")
    terminal.type("\x03")
    terminal.say("Again?\r")
    terminal.wait_for("\nModel>", 2)
    terminal.type("look\t")
    terminal.wait_for("Model> lookup")
    terminal.type("\r")
    terminal.wait_for("city (string)>")
    terminal.type("Faro\r")
    terminal.wait_for("\nModel>", 3)
    terminal.type("23 euros.\r")
    terminal.wait_for("2 calls")
    assert "Cancelled" in terminal.text
    assert [turn.reply for turn in course.turns()] == ["", "23 euros."]
