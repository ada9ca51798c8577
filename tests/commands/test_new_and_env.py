"""`lessons new` and `lessons env`."""

import io
import json
import os
import shlex
import subprocess
import sys
import tomllib

from agent_lessons.kit.errors import UsageError
from agent_lessons.projects.new import new
from agent_lessons.services.background import Service
from agent_lessons.settings import quoting
from dotenv import dotenv_values
from harness import call, phoenix_get, phoenix_url, posix_only, said, until
import pytest

AWKWARD = 'it\'s a "model" $(touch x) `id` ${HOME} \\n #1 é'


def printed(result):
    return dotenv_values(stream=io.StringIO(result.out))


def test_the_printed_command_runs_the_project_with_history_and_a_refusal(course, server):
    made = course.lessons("new", "My Agent!")
    folder = course.folder / "My Agent!"
    assert tomllib.loads((folder / "pyproject.toml").read_text())["project"]["name"] == "my-agent"

    server.script += ["Hello.", call("book_ticket", city="Porto"), "Not booked."]
    [command] = [line for line in made.out.splitlines() if "lessons watch" in line]
    result = course.lessons(*shlex.split(command)[-2:], stdin="Hi\n\nBook Porto\n")
    assert (result.status, result.out) == (0, "Hello.\nNot booked.\n")
    assert said(server.requests[2])[0] == "Hi"
    assert "did not allow" in said(server.requests[2])[-1]
    assert [turn.said for turn in course.turns()] == ["Hi", "Book Porto"]


@pytest.mark.parametrize(
    ("folder", "lesson", "problem"),
    [
        (".", "09", "already has README.md"),
        ("README.md/sub", "09", "is a file"),
        ("mine", "01", "only echoes.*--from 02"),
        ("mine", "99", "no lesson 99"),
    ],
)
def test_new_names_the_problem_and_writes_nothing(tmp_path, folder, lesson, problem):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UsageError, match=problem):
        new(tmp_path / folder, lesson=lesson)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("README.md", "mine")]


def test_env_prints_an_embedder_only_when_asked(course, server):
    found = printed(course.lessons("env", "--embeddings"))
    added = {name: found[name] for name in found.keys() - printed(course.lessons("env")).keys()}
    assert added == {
        "EMBEDDING_BASE_URL": f"{server.url}/v1",
        "EMBEDDING_API_KEY": "none",
        "EMBEDDING_MODEL_ID": "scripted",
    }


def test_env_prints_no_secret_of_the_learners(course, server):
    secrets = {"OPENAI_API_KEY": "short", "PHOENIX_API_KEY": "phoenix-secret-1"}
    secrets["LESSONS_DATABASE_URL"] = "postgresql://ada:database-secret-1@127.0.0.1:1/class"
    result = course.lessons("env", "--format", "dotenv", **secrets)
    standard = {k: v for k, v in server.settings().items() if not k.startswith("LESSONS_")}
    assert printed(result) == standard | {"ANTHROPIC_API_KEY": "none"}
    assert "Set OPENAI_API_KEY and PHOENIX_API_KEY yourself" in result.err
    assert "secret-1" not in result.err


def test_env_prints_the_local_models_key_also_where_its_own_output_is_in_force(course):
    launcher = course.folder / "with_a_local_model.py"
    launcher.write_text(
        "from agent_lessons.cli.main import main\n"
        "import agent_lessons.services.models.local_model as local\n"
        "local.ensure_running = lambda _: local.Endpoint('http://[::1]:1/v1', 'ours', 'small')\n"
        "main()"
    )
    written_down = {"pid": os.getpid(), "mark": "gone", "port": 1, "label": "small", "key": "ours"}
    (record := Service(course.home, "model-small")._file).parent.mkdir(parents=True)
    record.write_text(json.dumps(written_down))
    first = printed(course.script(launcher, "env", OPENAI_BASE_URL="", ANTHROPIC_BASE_URL=""))
    assert first["OPENAI_API_KEY"] == first["ANTHROPIC_API_KEY"] == "ours"
    assert first["OPENAI_BASE_URL"] == first["ANTHROPIC_BASE_URL"] + "/v1"
    assert printed(course.script(launcher, "env", **first)) == first


@posix_only
def test_a_shell_and_dotenv_read_back_any_value_as_text(course):
    lines = course.lessons("env", OPENAI_MODEL_ID=AWKWARD).out
    command = ["sh", "-c", 'eval "$1"; printenv OPENAI_MODEL_ID', "sh", lines]
    assert subprocess.check_output(command, cwd=course.folder).decode() == f"{AWKWARD}\n"
    as_dotenv = course.lessons("env", "--format", "dotenv", OPENAI_MODEL_ID=AWKWARD)
    assert printed(as_dotenv)["OPENAI_MODEL_ID"] == AWKWARD


def test_powershell_gets_each_kind_of_single_quote_doubled():
    assert quoting.for_powershell("a'b\u2019$c") == "'a''b\u2019\u2019$c'"


@pytest.mark.slow
def test_the_project_installs_apart_passes_its_tests_and_traces_to_phoenix(
    course, server, real_phoenix
):
    course.lessons("new", "apart")
    folder = course.folder / "apart"
    ours = {"LESSONS_HOME": str(real_phoenix.home), "PHOENIX_COLLECTOR_ENDPOINT": ""}
    ours["PHOENIX_PORT"] = real_phoenix.env["PHOENIX_PORT"]
    (folder / ".env").write_text(course.lessons("env", "--format", "dotenv", **ours).out)
    not_its = ("OPENAI_", "ANTHROPIC_", "PHOENIX_", "LESSONS_", "VIRTUAL_ENV", "UV_PROJECT_ENV")
    bare = {name: value for name, value in course.env.items() if not name.startswith(not_its)}

    def uv_run(*command, stdin=""):
        command = ["uv", "run", "--python", sys.executable, *command]
        options = {"input": stdin, "text": True, "capture_output": True}
        done = subprocess.run(command, cwd=folder, env=bare, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert " passed" in uv_run("pytest", "-q")
    assert not list(folder.glob(".venv/**/site-packages/*agent_lessons*"))
    assert uv_run("agent.py", stdin="Is it traced?\n") == "Reply 1.\n"
    url = phoenix_url(real_phoenix)
    [span] = until(lambda: phoenix_get(url, "projects/apart/spans", span_kind="LLM"))
    assert "Is it traced?" in span["attributes"]["input.value"]

    case = 'say = "Book Faro."\napprove = true\ntools = "book_ticket"\nexpect = "Booked"'
    course.write("cases.toml", f"[[case]]\n{case}")
    server.script += [call("book_ticket", city="Faro"), "Booked."]
    tested = course.lessons("test", "apart/agent.py", "--json")
    assert tested.status == 0, tested.out + tested.err
    assert said(server.requests[-1])[-1] == "Booked. The user now has 1 to Faro."

    # Phoenix's own recipe sends by gRPC, to the port that watch has to supply.
    (course.folder / "registers.py").write_text(
        "import openai, phoenix.otel, openinference.instrumentation.openai as tracing\n"
        "tracing.OpenAIInstrumentor().instrument(tracer_provider=phoenix.otel.register())\n"
        "openai.chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'a'}])"
    )
    assert course.lessons("watch", "registers.py", **ours).status == 0
    assert len(until(lambda: phoenix_get(url, "projects/registers/spans"))) == 1
    for file in ("apart.py", "registers.py"):
        course.lessons("reset", "--lesson", file, "--yes", **ours)
