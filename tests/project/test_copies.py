"""What is learnt here works without us: a lesson and its copy send and do the same."""

import ast
from contextlib import closing, suppress
from importlib import metadata
from itertools import takewhile
import json
import re
import sqlite3
import subprocess
import sys

from agent_lessons import catalog
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
from agent_lessons.projects.copying import imported
from agent_lessons.projects.lesson_project import files_of
from agent_lessons.projects.new import new
from agent_lessons.terminal.json_lines import Orders
from copies import APPROVING, copy_of
from harness import booking, call, facts, of_kind, path_of, phoenix_url, roots, said, text_of
from providers import PROFILES, use
import pytest

LEAVING = [lesson.number for lesson in catalog.originals()[1:]]
AWKWARD = "Plan to eat in Porto or Faro: it costs $$5 for {user_id}"
LINES = [AWKWARD, "FAIL in Faro", "CUT in Porto", "LOOP in Porto", "Well?", "/new", "And Porto?"]
TASK = "Write double(n). double(2) == 4; double(5) == 10; {} "
BOOKS = [("get_fare", {"city": "Oz"}), ("book_ticket", {"city": "Porto", "tickets": 2})]
CALLS = [  # the model makes each one that it is offered, in this order
    ("lookup", {"city": "Porto"}),
    ("departures", {"city": "Porto"}),
    ("read_reviews", {"hotel": "Mar"}),
    ("write_plan", {"cities": ["Porto"]}),
    *BOOKS,
    ("find_trains", {"city": "Oporto"}),
    ("book_seats", {"train_id": "P2"}),
    ("timetable", {"city": "Porto"}),
    ("search_docs", {"query": "Porto lockers"}),
    ("load_skill", {"name": "refunds"}),
    ("ask_reader", {"question": "What is the fee?"}),
    ("read_file", {"path": "refunds.py"}),
    ("replace", {"path": "refunds.py", "old": "4", "new": "5"}),
]
WORDS = {"05": "Action: lookup: Porto", "21": "def double(n): return n + 2"}


def each(*quick):
    def marks(number):
        slow = [] if number in quick else [pytest.mark.slow]
        return [*slow, pytest.mark.xdist_group("real_phoenix")] if number == "16" else slow

    cases = [pytest.param(number, marks=marks(number)) for number in LEAVING]
    return pytest.mark.parametrize("number", cases)


def model(request, words="It is 27."):
    """It uses its tools, and then answers, fails, breaks off or goes on, as the line says."""
    messages = request["messages"]
    since = list(takewhile(lambda message: message["role"] != "user", reversed(messages)))
    line = text_of(messages[-1 - len(since)])
    offered = [tool["function"]["name"] for tool in request.get("tools", [])]
    delegate = ("delegate_task_to_member", {"member_id": "food", "task": line})
    calls = [call(name, **arguments) for name, arguments in [*CALLS, delegate] if name in offered]
    done = sum(message["role"] == "tool" for message in since)
    if calls and ("LOOP" in line or done < len(calls)):
        return calls[done % len(calls)]
    if "FAIL" in line:
        return Reply("No credit", status=400)
    if "CUT" in line and request.get("stream"):
        return Reply("Half a", finish=None)
    if "response_format" in request:
        return booking() if "travellers" in json.dumps(request) else facts(home=line[-6:])
    return words


def sent(server):
    """The requests so far. Steps may run side by side, and lesson 23 sends the time."""
    requests = [re.sub(r"It is \w+, [\d:]+\.", "", json.dumps(one)) for one in server.requests]
    found = sorted(requests), sorted(server.embedded)
    server.requests[:], server.embedded[:] = [], []
    return found


def effects(database, files):
    found = {path.name: path.read_bytes() for path in files.glob("ticket-shop/*.*")}
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(files / "railway.db")) as api:
        found["railway"] = api.execute("SELECT passenger, train, seats FROM bookings").fetchall()
    tables = {"ticket_ledger": "*", "agno_memories": "user_id, memory"}
    for table, columns in tables.items():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database)) as stored:
            if rows := stored.execute(f"SELECT {columns} FROM {table}").fetchall():
                found[table] = sorted(rows)
    return found


def over_http(file, course):
    with ServedLesson(file, course.env) as served:
        for user, line in [*(("ada", line) for line in LINES), ("bob", "Who am I?")]:
            run = served.say(line, user, "trip")
            if run.get("status") == "PAUSED":
                served.answer(run, True)


@each("03", "12")
def test_the_copy_sends_the_same_requests_and_has_the_same_effects(
    course, server, forking, request, number
):
    server.respond = lambda sent: model(sent, WORDS.get(number, "It is 27."))
    lines = [TASK.replace("{}", f"# {line}") for line in LINES] if number == "21" else LINES
    copy = copy_of(course, number, APPROVING if number != "22" else "")
    if number == "16":
        course.env["PHOENIX_COLLECTOR_ENDPOINT"] = phoenix_url(
            request.getfixturevalue("real_phoenix")
        )
        assert course.run("16").status == 0
    elif number == "22":
        over_http(path_of(number), course)
    else:
        with DrivenLesson(path_of(number), course.env, orders=Orders(approve=True)) as lesson:
            for line in lines:
                lesson.say(line)
    requests, done = sent(server), effects(course.home / "lessons.db", course.home / "files")

    if number == "22":
        over_http(copy, course)
    else:
        result = course.script(copy, stdin="\n".join(lines))
        assert result.status == (number != "16"), result.err
    assert sent(server) == requests
    assert effects(copy.parent / "files" / "agent.db", copy.parent / "files") == done
    assert number == "16" or "$$5 for {user_id}" in str(requests)
    assert bool(done) == (number in ("11", "12", "18", "20", "22", "26", "28", "29", "31"))


@each("12")
def test_the_copys_own_tests_pass(course, number):
    options = ["-q", "--disable-plugin-autoload", "my-copy"]
    tests = copy_of(course, number, then=f"import pytest; sys.exit(pytest.main({options}))")
    result = course.script(tests)
    assert (result.status, " passed" in result.out) == (0, True), result.out
    assert not (tests.parent / "files").exists()


@pytest.mark.slow
def test_each_copy_passes_ruff_and_is_the_lesson_with_other_imports(tmp_path):
    def code(source):
        imports = (ast.Import, ast.ImportFrom)
        _, *body = ast.parse(source).body
        return [ast.dump(node) for node in body if not isinstance(node, imports)]

    for number in LEAVING:
        new(tmp_path / number, lesson=number)
        agent = (tmp_path / number / "agent.py").read_text(encoding="utf-8")
        assert code(agent) == code(path_of(number).read_bytes())
        assert "uv run agent.py" in agent
        assert not re.search(r"tools/|/sent|\d\d-\w+.*\.py", ast.get_docstring(ast.parse(agent)))
    texts = (path.read_text(encoding="utf-8") for path in tmp_path.rglob("*") if path.is_file())
    assert not any("agent_lessons" in text for text in texts)
    pytest.importorskip("ruff")
    for command in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--no-cache", "--exclude", "data,*.md"]
        done = subprocess.run(ruff, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("number", "has", "lacks"),
    [
        ("02", ["anthropic"], ["agno", "openai", "sqlalchemy", "kit/agents.py", "data/"]),
        ("13", ["agno[mcp,sqlite]", "kit/timetable_server.py"], ["fastapi", "phoenix-client"]),
        ("16", ["arize-phoenix-client"], ["mcp", "arize-phoenix>"]),
        ("17", ["pypdf", "mammoth", "data/notes/faro.md"], ["data/skills"]),
        ("22", ["python-multipart", "kit/serving/page.html"], ["numpy"]),
    ],
)
def test_a_copy_has_only_what_its_lesson_needs(number, has, lacks):
    files = files_of(catalog.original(number), "mine")
    listed = " ".join([*files, files["pyproject.toml"].decode().partition("\n]")[0]])
    assert [name for name in [*has, *lacks] if name in listed] == has


@pytest.mark.slow
def test_each_library_that_a_copy_imports_is_among_its_dependencies():
    givers = metadata.packages_distributions()
    for number in LEAVING:
        files = files_of(catalog.original(number), "mine")
        code = {name: text.decode() for name, text in files.items() if name.endswith(".py")}
        own = {name.partition("/")[0].removesuffix(".py") for name in code} | {"pytest"}
        modules = {module for name, text in code.items() for module in imported(name, text)}
        needed = set(re.findall(r'"([\w-]+)[\[<>=]', files["pyproject.toml"].decode()))
        for top in {module.partition(".")[0] for module in modules} - own - sys.stdlib_module_names:
            names = {name.lower().replace("_", "-") for name in givers[top]}
            assert {*names, top.replace("_", "-")} & needed, (number, top)


def test_a_copy_traces_each_turn_and_says_each_failure_without_its_key(course, server):
    key, copy = "sk-a-long-secret-key", copy_of(course, "12")
    asks = call("book_ticket", city="Porto")
    server.script += ["Hi.\x1b[2J", asks, "Not booked.", asks, Reply(f"Bad {key}", status=401)]
    server.respond = lambda _: call("get_fare", city="Faro")
    result = course.script(copy, stdin="Hi\n/sent\nBook\nBook\nLoop\n", OPENAI_API_KEY=key)
    assert (result.status, result.out) == (1, "Hi.\\x1b[2J\nNot booked.\n")
    assert "did not allow" in said(server.requests[2])[-1]
    assert "Bad [hidden]" in result.err
    assert "Stopped: no answer after 5 rounds" in result.err
    assert len(server.requests) == 5 + 6
    assert [turn.trace_id for turn in roots(server)] == result.trace_ids
    assert [turn.attributes["input.value"] for turn in roots(server)][::3] == ["Hi", "Loop"]
    assert of_kind(server, "LLM")[0].trace_id == result.trace_ids[0]
    assert key not in result.err + repr(server.spans)


def test_a_turn_that_agno_could_not_save_has_failed(course, server):
    # Agno itself prints this error's traceback, which the harness would take for a crash.
    copy = copy_of(course, "10", "import traceback; traceback.print_exc = lambda **_: None")

    def respond(_):
        with closing(sqlite3.connect(copy.parent / "files" / "agent.db")) as stored:
            stored.execute("DROP TABLE agno_runs")
        return "Hello."

    server.respond = respond
    result = course.script(copy, stdin="Hi\n")
    assert (result.status, "This turn was not saved" in result.err) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "flags", "status", "message"),
    [
        ({"OPENAI_BASE_URL": ""}, [], 2, "No model is set"),
        ({"OPENAI_MODEL_ID": ""}, [], 2, "set OPENAI_MODEL_ID too"),
        ({}, ["--user", ""], 2, "1 to 200 printable characters"),
        ({"DATABASE_URL": "nonsense"}, [], 1, "Check DATABASE_URL"),
    ],
)
def test_a_wrong_setting_is_one_message(course, settings, flags, status, message):
    result = course.script(copy_of(course, "10"), *flags, **settings)
    assert (result.status, message in result.err, result.err.count("\n")) == (status, True, 1)


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROFILES)
def test_a_copy_books_on_each_provider(course, server, provider):
    use(provider, course, server)
    server.provider.context = 100_000
    server.respond = model
    copy = copy_of(course, "12", APPROVING)
    result = course.script(copy, stdin="Book Porto\nAgain\n")
    assert (result.status, result.out) == (0, "It is 27.\n" * 2), result.err
    [(*_, city, tickets)] = effects(copy.parent / "files/agent.db", copy.parent)["ticket_ledger"]
    assert (city, tickets) == ("Porto", 2)
