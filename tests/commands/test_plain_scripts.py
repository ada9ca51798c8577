"""`lessons test`, `keep` and `compare` on scripts that know nothing of the course."""

from contextlib import closing
import json
from pathlib import Path
import sqlite3

from agent_lessons.debugger import child
from agent_lessons.debugger.cases import throwaway
from agent_lessons.debugger.cases.file import read_cases
from agent_lessons.kit.errors import UsageError
from harness import call, said
import pytest

CHAT = """
import sys, openai
def ask(line):
    messages = [{"role": "user", "content": line}]
    reply = openai.chat.completions.create(model="m", messages=messages)
    return reply.choices[0].message.content
"""


def script(course, source, *cases):
    course.write("cases.toml", "".join(f"[[case]]\n{case}\n" for case in cases))
    return course.write("mine/bot.py", CHAT + source)


def runs_of(result):
    return [run for case in json.loads(result.out)["cases"] for run in case["runs"]]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_ignored", [True, False])
def test_the_whole_loop_on_a_new_project_leaves_it_as_it_was(course, server, is_ignored):
    course.lessons("new", "mine")
    if not is_ignored:
        (course.folder / "mine" / ".gitignore").unlink()
    server.script += ["Hello.", "I cannot."]
    course.lessons("watch", "mine/agent.py", stdin="I am Ada.\nBook Faro.\n")
    assert course.lessons("why", "last", "Ada").out.startswith("Sent.")
    kept = course.lessons("keep", "last", "--tool", "book_ticket")
    assert str(Path("mine/agent.py")) in kept.err
    assert str(course.folder) not in kept.err
    with (course.folder / "cases.toml").open("a") as cases:
        cases.write('approve = true\ncalls = [{tool = "book_ticket", arguments = {city = "Faro"}}]')
        cases.write('\n[[case]]\nsay = "Book Faro."\nnever = "book_ticket"')
    before, server.requests[:], server.spans[:] = contents(course.folder / "mine"), [], []
    booking = call("book_ticket", city="Faro")
    server.script += ["Hello.", booking, "Booked.", booking, "Not booked."]

    approved, refused = runs_of(course.lessons("test", "mine/agent.py", "--json"))
    assert (approved["passed"], approved["reply"]) == (True, "Booked.")
    assert refused["misses"] == ['It asked for book_ticket({"city": "Faro"}).']
    sent = [said(request) for request in server.requests]
    assert (sent[0], sent[3]) == (["I am Ada."], ["Book Faro."])
    assert sent[1] == ["I am Ada.", "Hello.", "Book Faro."]
    assert ("Booked a ticket" in sent[2][-1], "did not allow" in sent[4][-1]) == (True, True)
    assert contents(course.folder / "mine") == before
    sessions = {span.attributes.get("session.id") for span in server.spans} - {None}
    assert [name[:5] for name in sessions] == ["test-"] * 2
    turn = course.turns()[-1]
    assert (turn.trace_id, turn.session[:5], len(turn.calls)) == (refused["id"], "test-", 2)


@pytest.mark.parametrize(
    "source",
    [
        "while True: print(ask(input('> ')))",
        "for line in sys.stdin: print('Bot:', ask(line.strip()))",
        "print(ask(sys.stdin.read().strip()))",
        "import rich.prompt, rich\nwhile True: rich.print(ask(rich.prompt.Prompt.ask('You')))",
    ],
)
def test_each_way_to_read_gets_each_line_whole(course, server, source):
    file = script(course, source, 'say = ["Olá", "Two\\n  lines"]\nexpect = "Reply 2"')
    result = course.lessons("test", file)
    assert (result.status, "Model:" in result.err) == (0, False)
    assert [said(request) for request in server.requests] == [["Olá"], ["Two\n  lines"]]


def test_the_reply_is_what_the_person_would_see(course, server):
    source = """
for line in sys.stdin:
    if "crash" in line:
        sys.exit(3)
    if "local" in line:
        print("No model needed.")
    elif "quiet" not in line:
        print(ask(line).replace("4111", "****"))
        ask("Note this: " + line)
"""
    lines = ("plain", "masked", "local", "quiet", "crash")
    file = script(course, source, *(f'say = "{line}"' for line in lines))
    server.script += ["The answer.", "Noted.", "Card 4111.", "Noted."]
    *answered, quiet, crashed = runs_of(course.lessons("test", file, "--json"))
    assert [run["reply"] for run in answered] == ["The answer.", "Card ****.", "No model needed."]
    assert (course.turns()[0].reply_call, len(course.turns()[0].calls)) == (1, 2)
    assert "no reply" in quiet["misses"][0]
    assert "ended with status 3" in crashed["misses"][0]


@pytest.mark.parametrize("lines", ["(input() for _ in 'abc')", "map(str.strip, sys.stdin)"])
def test_keep_takes_the_lines_that_were_typed_and_not_the_prompts_made_of_them(course, lines):
    source = f"""
for line in {lines}:
    if "4111" in line:
        ask(line.replace("4111", "****"))
    else:
        ask(f"Route: {{line}}"), ask(f"Notes: Porto. Answer: {{line}}")
"""
    course.lessons("watch", script(course, source), stdin="One\nCard 4111\nTwo\n")
    course.lessons("keep", "last")
    assert read_cases(course.folder / "cases.toml")[0].say == ("One", "Card ****", "Two")


def test_real_data_outside_the_project_is_out_of_reach(course):
    real = course.write("real/notes.txt", "mine")
    course.write("mine/.env", "SHOP_URL=postgresql://ada:secret-word-1@127.0.0.1:1/shop")
    source = f"""
import dotenv, os, psycopg, sqlalchemy, sqlite3
dotenv.load_dotenv()
real = {str(real)!r}
input()
print(open(real).read(), repr(os.environ["SHOP_URL"]))
for harm in (
    lambda: open(real, "a"),
    lambda: os.remove(real),
    lambda: sqlite3.connect(real + ".db"),
    lambda: sqlalchemy.create_engine("postgresql+psycopg://127.0.0.1:1/shop").connect(),
    lambda: psycopg.connect("postgresql://127.0.0.1:1/shop"),
):
    try:
        harm()
    except PermissionError:
        print("refused")
"""
    result = course.lessons(
        "test", script(course, source, 'say = "Hi"\nexpect = "no"'), COLUMNS="400"
    )
    assert "Reply: mine '' refused refused refused refused refused" in result.out
    assert "SHOP_URL was empty" in result.out
    assert f"may not change {real.resolve()}" in result.out
    assert contents(real.parent) == {real: b"mine"}


def test_history_that_came_with_the_copy_is_named_until_it_is_ignored(course):
    course.write("mine/history.json", '[{"role": "assistant", "content": "Yesterday."}]')
    source = """
import json, os
history = json.load(open("history.json")) if os.path.exists("history.json") else []
openai.chat.completions.create(model="m", messages=[*history, {"role": "user", "content": input()}])
"""
    file = script(course, source, 'say = "Hi"')
    assert "already had replies" in course.lessons("test", file).err
    course.write("mine/.gitignore", "history.json")
    result = course.lessons("test", file)
    assert (result.status, "already had replies" in result.err) == (0, False)


def test_a_script_that_reads_no_line_is_named(course):
    result = course.lessons("test", script(course, "print('Done')", 'say = "Hi"'))
    assert (result.status, "reads lines from standard input" in result.err) == (2, True)


def test_a_question_is_answered_in_its_own_words_and_never_for_ever(course):
    source = """
line = input()
while (answer := input(line)) != "no":
    pass
print(answer)
"""
    file = script(course, source, 'say = "Sure? (yes/no)"', 'say = "Sure? [Y/n]"')
    understood, endless = runs_of(course.lessons("test", file, "--json"))
    assert (understood["passed"], understood["reply"].split()[-1]) == (True, "no")
    assert "ended with status 1" in endless["misses"][0]


def test_a_lesson_that_gets_start_from_another_module_is_still_a_lesson(course):
    course.write("mine/ours.py", "from agent_lessons import start")
    source = "import ours\nwith ours.start(__file__) as lesson:\n    lesson.chat(ask)"
    file = script(course, source, 'say = ["a", "b"]\nexpect = "Reply 2"')
    assert course.lessons("test", file).status == 0


def test_compare_takes_a_plain_script(course):
    file = script(course, "while True: print(ask(input()))")
    result = course.lessons("compare", file, "10", "--say", "a", "--say", "b", "--json")
    results = json.loads(result.out)["turns"][1]["results"]
    assert [len(side["calls"][0]["messages"]) for side in results] == [1, 4]


def test_a_line_that_is_never_answered_is_stopped_at_the_limit(tmp_path):
    (file := tmp_path / "stuck.py").write_text(
        "import time\nprint('\\x1e{\"ready\": true}', flush=True)\ntime.sleep(600)"
    )
    with pytest.raises(child.OverTimeError), child.DrivenLesson(file) as driven:
        driven.start()
        process, driven.time_to_answer = driven.process, 0.1
        driven.say("Hello")
    assert process.poll() is not None


def test_the_copy_is_a_fresh_clone_with_its_data_and_without_its_chats(tmp_path, monkeypatch):
    root, copy = tmp_path / "shop", tmp_path / "copy"
    files = {".gitignore": "\ufeff*.log\r\n.env\r\n", "app/.gitignore": "!kept.log\nout/"}
    files |= dict.fromkeys([".env", "pyproject.toml", "app/bot.py", "app/kept.log"], "")
    left_out = ["old.log", "app/out/a", "env/pyvenv.cfg", ".git/HEAD"]
    for name, text in (files | dict.fromkeys(left_out, "")).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8", newline="")
    with closing(sqlite3.connect(root / "shop.db")) as database:
        database.executescript(
            "CREATE TABLE orders AS SELECT 1004 AS id;"
            "CREATE TABLE chats AS SELECT 's' AS session_id, 'agent' AS session_type"
        )
    file = root / "app" / "bot.py"
    assert throwaway._project_of(file) == root
    throwaway._copy(root, copy, file, set())
    assert {path.relative_to(copy) for path in contents(copy)} == set(
        map(Path, [*files, "shop.db"])
    )
    counts = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM chats)"
    for folder, rows in ((copy, (1, 0)), (root, (1, 1))):
        with closing(sqlite3.connect(folder / "shop.db")) as database:
            assert database.execute(counts).fetchone() == rows
    monkeypatch.setattr(throwaway, "MOST_FILES", 3)
    with pytest.raises(UsageError, match="over 3 files"):
        throwaway._copy(root, tmp_path / "other", file, set())
    assert not (tmp_path / "other").exists()
