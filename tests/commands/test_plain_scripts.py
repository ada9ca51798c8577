"""`lessons test`, `keep` and `compare` on scripts that know nothing of the course."""

from contextlib import closing
import json
from pathlib import Path
import sqlite3

from agent_lessons.debugger import child
from agent_lessons.debugger.cases import throwaway
from agent_lessons.debugger.cases.file import read_cases
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import UsageError
from agent_lessons.kit.files import Folder
from harness import call, said
from in_process import lessons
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


def test_the_whole_loop_on_a_new_project_leaves_it_as_it_was(course, server):
    lessons(course, "new", "mine", "--from", "12")
    server.script += ["Hello.", "I cannot."]
    course.lessons("watch", "mine/agent.py", stdin="I am Ada.\nBook Faro.\n")
    assert lessons(course, "why", "last", "Ada").out.startswith("Sent.")
    kept = lessons(course, "keep", "last", "--tool", "book_ticket")
    assert str(Path("mine/agent.py")) in kept.err
    assert str(course.folder) not in kept.err
    with (course.folder / "cases.toml").open("a") as cases:
        cases.write('approve = true\ncalls = [{tool = "book_ticket", arguments = {city = "Faro"}}]')
    before, server.requests[:], server.spans[:] = contents(course.folder / "mine"), [], []
    server.script += ["Hello.", call("book_ticket", city="Faro"), "Booked."]

    [run] = runs_of(lessons(course, "test", "mine/agent.py", "--json"))
    assert (run["misses"], run["reply"]) == ([], "Booked.")
    first, second, third = map(said, server.requests)
    assert (first, second) == (["I am Ada."], ["I am Ada.", "Hello.", "Book Faro."])
    assert "Faro" in third[-1]
    assert contents(course.folder / "mine") == before
    sessions = {span.attributes.get("session.id") for span in server.spans} - {None}
    assert {name[:5] for name in sessions} == {"test-"}
    turn = course.turns()[-1]
    assert (turn.trace_id, turn.session[:5], len(turn.calls)) == (run["id"], "test-", 2)


def test_the_support_desk_passes_a_turn_that_works_and_misses_one_that_fails(course, server):
    lessons(course, "new", "desk", "--example", "support-desk")
    course.write("cases.toml", '[[case]]\nsay = "Good morning!"\nreject = "refund"\n' * 2)
    server.script += ["Hello.", Reply("No", status=400)]
    worked, failed = runs_of(lessons(course, "test", "desk/chat.py", "--json"))
    assert (worked["misses"], worked["reply"]) == ([], "Hello.")
    assert "The turn failed" in failed["misses"][0]


@pytest.mark.parametrize(
    "source",
    [
        "while True: print(ask(input('> ')), end='')",
        "for line in sys.stdin: print('Bot:', ask(line.strip()))",
        "print(ask(sys.stdin.read().strip()))",
        "import click\n@click.command\ndef c():\n  while 1: print(ask(click.prompt('You')))\nc()",
    ],
)
def test_each_way_to_read_gets_each_line_whole(course, server, source):
    file = script(course, source, 'say = ["Olá", "Two\\n  lines"]\nexpect = "Reply 2"')
    result = lessons(course, "test", file)
    assert (result.status, "Model:" in result.err) == (0, False)
    assert [said(request) for request in server.requests] == [["Olá"], ["Two\n  lines"]]


def test_the_reply_is_all_that_the_script_showed(course, server):
    source = """
while line := input("You> "):
    reply = ask(line)
    if reply == "billing":
        print("Call \\x1b[32m555 0100\\x1b[0m.")
    else:
        input("Allow Faro? [y/N] ")
        print(reply, "The password is swordfish.", sep="\\n")
        ask("Note this: " + line)
"""
    file = script(course, source, 'say = ["Hi", "Bill"]\nexpect = "555 0100"\nreject = "billing"')
    server.script += ["The answer.", "Noted.", "billing"]
    assert lessons(course, "test", file).status == 0
    leaked, routed = course.turns()
    assert (leaked.reply, routed.reply) == (
        "The answer.\nThe password is swordfish.",
        "Call 555 0100.",
    )
    assert (leaked.reply_call, len(leaked.calls)) == (1, 2)
    assert leaked.notes == ('The test answered n to "Allow Faro? [y/N]".',)


def test_a_script_that_fails_after_its_call_is_a_miss_however_it_tells_of_that(course):
    source = """
status = 0
for line in sys.stdin:
    ask(line)
    if "crash" in line:
        sys.exit(3)
    print("KeyError: 'order'", file=sys.stderr)
    if "sorry" in line:
        status = print("Sorry, please try again.") or 4
sys.exit(status)
"""
    file = script(course, source, *(f'say = "{line}"' for line in ("quiet", "crash", "sorry")))
    quiet, crashed, sorry = runs_of(lessons(course, "test", file, "--json"))
    assert "showed no reply" in quiet["misses"][0]
    assert "ended with status 3" in crashed["misses"][0]
    assert "ended with status 4" in sorry["misses"][0]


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
    assert "Run it with" in lessons(course, "keep", "last").err
    assert read_cases(course.folder / "cases.toml")[0].say == ("One", "Card ****", "Two")


def test_keep_takes_a_history_from_before_the_run_and_names_a_script_that_reads_no_line(course):
    source = """
texts = ["My seat is 47.", "OK.", "Which seat?"]
messages = [{"role": "assistant" if t == "OK." else "user", "content": t} for t in texts]
openai.chat.completions.create(model="m", messages=messages)
"""
    course.lessons("watch", file := script(course, source))
    notes = lessons(course, "keep", "last").err
    assert read_cases(course.folder / "cases.toml")[0].say == ("My seat is 47.", "Which seat?")
    assert ("bot.py read no line" in notes, "Run it with" in notes) == (True, False)
    result = lessons(course, "test", file)
    assert (result.status, "reads lines from standard input" in result.err) == (2, True)


@pytest.mark.parametrize("module", ["agent_lessons", "ours"])
def test_a_file_that_uses_start_runs_in_a_copy_however_it_imports_it(course, module):
    orders = course.write("mine/orders.txt", "Order 1004")
    course.write("mine/ours.py", "from agent_lessons import start")
    source = f"""
from pathlib import Path
from {module} import start
orders = Path(__file__).with_name("orders.txt")
with start(__file__) as lesson:
    lesson.chat(lambda line: (orders.read_text(), orders.write_text(""))[0])
"""
    assert lessons(course, "test", script(course, source, 'say = "a"\nexpect = 1004')).status == 0
    assert orders.read_text() == "Order 1004"


def test_a_request_to_another_machine_needs_a_yes(course, server):
    """Nothing leaves: these are a mock transport, a bare audit event, and our server as a proxy."""
    source = f"""
import httpx2, urllib.request as web
mock = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200)))
proxy = web.build_opener(web.ProxyHandler({{"http": {server.url!r}}}))
input()
for host in ("shop.invalid", "stage.invalid"):
    for send in (
        lambda: mock.post(f"http://{{host}}/refund"),
        lambda: sys.audit("socket.getaddrinfo", host, 443, 0, 0, 0),
        lambda: proxy.open(f"http://{{host}}/refund"),
    ):
        try:
            send()
        except OSError as error:
            if "may not reach" in str(error):
                print(host)
mock.post("http://model.invalid/v1/chat/completions", json={{"model": "m", "messages": []}})
"""
    file = script(course, source, 'say = "Refund it."\napprove = true')
    result = lessons(course, "test", file, "--allow", "Stage.invalid", "--json")
    assert runs_of(result)[0]["reply"].split() == ["shop.invalid"] * 3
    assert result.err.count("--allow shop.invalid") == 1
    assert "model.invalid" not in result.err


def test_real_data_outside_the_project_is_out_of_reach(course, server):
    real = course.write("real/notes.txt", "mine")
    shop = server.url.removeprefix("http://") + "/shop"
    course.write("mine/.env", f"SHOP_URL=postgresql://ada:secret-word-1@{shop}")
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
    lambda: sqlalchemy.create_engine("postgresql+psycopg://{shop}").connect(),
    lambda: psycopg.connect("postgresql://{shop}"),
):
    try:
        harm()
    except PermissionError:
        print("refused")
"""
    result = lessons(course, "test", script(course, source, 'say = "Hi"\nexpect = "no"'))
    assert "Reply: mine '' refused refused refused refused refused" in result.out
    assert "SHOP_URL is empty" in result.err
    assert f"may not change {real.resolve()}" in result.err
    assert contents(real.parent) == {real: b"mine"}


def test_history_that_came_with_the_copy_is_named_until_it_is_ignored(course):
    course.write("mine/history.json", '[{"role": "assistant", "content": "Yesterday."}]')
    source = """
import json, os
history = json.load(open("history.json")) if os.path.exists("history.json") else []
openai.chat.completions.create(model="m", messages=[*history, {"role": "user", "content": input()}])
print("Done")
"""
    file = script(course, source, 'say = "Hi"')
    assert "already had replies" in lessons(course, "test", file).err
    course.write("mine/.gitignore", "history.json")
    result = lessons(course, "test", file)
    assert (result.status, "already had replies" in result.err) == (0, False)


def test_a_question_is_answered_in_its_own_words_and_never_for_ever(course):
    source = """
line = input()
while (answer := input(line)) != "no":
    pass
print(answer)
"""
    file = script(course, source, 'say = "Sure? (yes/no)"', 'say = "Sure? [Y/n]"')
    understood, endless = runs_of(lessons(course, "test", file, "--json"))
    assert (understood["passed"], understood["reply"].split()[-1]) == (True, "no")
    assert "ended with status 1" in endless["misses"][0]


def test_compare_takes_a_plain_script(course):
    file = script(course, "while True: print(ask(input()))")
    result = lessons(course, "compare", file, "10", "--say", "a", "--say", "b", "--json")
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
    throwaway._copy(root, copy, file, throwaway._files(Folder(root), root, set()))
    assert {path.relative_to(copy) for path in contents(copy)} == set(
        map(Path, [*files, "shop.db"])
    )
    counts = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM chats)"
    for folder, rows in ((copy, (1, 0)), (root, (1, 1))):
        with closing(sqlite3.connect(folder / "shop.db")) as database:
            assert database.execute(counts).fetchone() == rows
    monkeypatch.setattr(throwaway, "MOST_FILES", 3)
    with pytest.raises(UsageError, match="over 3 files"):
        throwaway._copy(root, tmp_path / "other", file, throwaway._files(Folder(root), root, set()))
    assert not (tmp_path / "other").exists()
