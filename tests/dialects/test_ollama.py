"""The lessons on a real Ollama, with SmolLM2-360M and a small context, through both of its APIs."""

from dataclasses import replace
import json
import os
import re
import shutil
import subprocess

from agent_lessons.services.background import free_port, port_is_taken
from agent_lessons.services.models.model_files import chosen_model, ensure_file
from agent_lessons.settings import load_settings
from harness import until
import psutil
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("model")]

CONTEXT = 256
# This model was not trained to call tools, so when there are any, the template shows it one call.
# One thread, because llama.cpp's threads wait for each other when a second test is running.
# top_k, because Ollama's OpenAI API overrides a model's temperature, and replies would vary.
MODELFILE = '''
PARAMETER top_k 1
PARAMETER num_predict 48
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
{{ .System }}<|im_end|>
{{ if .Tools }}<|im_start|>user
What is the fare to Madrid?<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "{{ range .Tools }}
{{- if or (eq .Function.Name "lookup") (eq .Function.Name "get_fare") }}{{ .Function.Name }}
{{- end }}{{ end }}", "arguments": {"city": "Madrid"}}</tool_call><|im_end|>
<|im_start|>user
Result: One ticket to Madrid costs 61 euros.<|im_end|>
<|im_start|>assistant
It costs 61 euros.<|im_end|>
{{ end }}{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls -}}
<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>
{{- end }}{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ if eq .Role "tool" }}Result: {{ end }}{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """An Ollama of our own, with its own home, on a free port."""
    program = shutil.which("ollama")
    assert program, "Put ollama on PATH. .ci/run shows how to get it from conda-forge."
    small = replace(load_settings(), local_model="HuggingFaceTB/SmolLM2-360M-Instruct")
    ensure_file(model := chosen_model(small))
    home, port = tmp_path_factory.mktemp("ollama"), free_port()
    (home / "Modelfile").write_text(f'FROM "{model.path}"{MODELFILE}', encoding="utf-8")
    env = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")}
    env.update(HOME=str(home), USERPROFILE=str(home), OLLAMA_HOST=f"127.0.0.1:{port}")
    env.update(OLLAMA_NO_CLOUD="1", OLLAMA_CONTEXT_LENGTH=str(CONTEXT))
    with (home / "log").open("wb") as log:
        process = psutil.Popen([program, "serve"], env=env, stdout=log, stderr=log)
    try:
        until(lambda: port_is_taken(port), (home / "log").read_text, seconds=30)
        subprocess.run([program, "create", "small"], env=env, cwd=home, check=True)
        yield process, f"localhost:{port}"
    finally:
        family = [*process.children(recursive=True), process]
        process.terminate()  # it ends its own runners
        for survivor in psutil.wait_procs(family, timeout=10)[1]:
            survivor.kill()
        shutil.rmtree(home)


@pytest.fixture
def ollama(course, daemon):
    for api in ("OPENAI", "ANTHROPIC"):
        course.env.update({f"{api}_BASE_URL": daemon[1], f"{api}_MODEL_ID": "small"})
    return course


@pytest.mark.parametrize("lesson", ["03", "10"], ids=["anthropic", "openai"])
def test_a_history_is_read_while_it_fits_and_gets_a_note_when_it_does_not(ollama, lesson):
    notice = "The morning train to the coast leaves from the platform beside the clock. " * 11
    with ollama.driven(lesson) as chat:
        fitting = [chat.say("My name is Ada. Just say hello."), chat.say("What is my name?")]
        outgrown = [chat.say(f"{notice}Reply with only: OK") for _ in range(2)]
    assert [turn.error for turn in fitting + outgrown] == [""] * 4
    # Ollama's own count shows that it read the first turn again. Whether so small a model then
    # says "Ada" varies from one CPU to the next.
    assert fitting[1].tokens_in > fitting[0].tokens_in + fitting[0].tokens_out
    assert not any("OLLAMA_CONTEXT_LENGTH" in note for turn in fitting for note in turn.notes)
    # Each long line is over half of the context, so Ollama cannot have read both.
    assert all(CONTEXT / 2 < turn.tokens_in <= CONTEXT for turn in outgrown)
    assert any("OLLAMA_CONTEXT_LENGTH" in note for note in outgrown[-1].notes)


@pytest.mark.parametrize("lesson", ["06", "12"])
def test_a_tool_is_called_and_its_result_is_read(ollama, lesson):
    result = ollama.run(lesson, "What is the fare to Porto?")
    assert re.search("Result: .*Porto.*27", result.err)
    assert (result.status, "27" in result.out) == (0, True)
    assert "OLLAMA_CONTEXT_LENGTH" not in result.err


def test_a_schema_is_followed_and_every_listener_is_on_loopback(ollama, daemon):
    result = ollama.run("07", "Two of us want to go to Porto on Friday.")
    assert result.status == 0, result.err
    assert list(json.loads(ollama.turns()[0].calls[0].reply.content)) == ["kind", "booking"]
    listening = [
        connection.laddr.ip
        for member in [daemon[0], *daemon[0].children(recursive=True)]
        for connection in member.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening == ["127.0.0.1"] * 2  # the server, and the runner of its model


@pytest.mark.parametrize(("lesson", "api"), [("02", "ANTHROPIC"), ("06", "OPENAI")])
def test_a_model_that_was_not_pulled_is_named_in_ollamas_words(ollama, lesson, api):
    result = ollama.run(lesson, "hi", **{f"{api}_MODEL_ID": "absent"})
    assert "model 'absent' not found" in result.err
    assert (result.status, f"{api}_MODEL_ID" in result.err) == (1, True)


def test_a_model_that_cannot_think_is_named(ollama):
    result = ollama.run("24", "Reply with only: OK")
    assert (result.status, "This model cannot think" in result.err) == (1, True)
