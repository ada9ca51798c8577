"""Settings as people really write them work, or are named."""

import os
from pathlib import Path
from urllib import request

from agent_lessons.kit.errors import UsageError
from agent_lessons.settings import NAMES, addresses, export, load_settings
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st
import pytest


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"LESSONS_USER": "ada"})
    monkeypatch.chdir(tmp_path)

    def load(content="", **shell):
        Path(".env").write_bytes(content.encode() if isinstance(content, str) else content)
        os.environ.update(shell)
        return load_settings()

    return load


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("OPENAI_MODEL_ID=m\r\n".encode("utf-16"), "save it as UTF-8"),
        ("OPENAI_MODEL_ID=m\r\n".encode("utf-16-le"), "save it as UTF-8"),
        ("# café\nOPENAI_MODEL_ID=m".encode("latin-1"), "save it as UTF-8"),
        ('\n\nOPENAI_BASE_URL="http://a\nOPENAI_MODEL_ID="m"\n', "line 3"),
        ('OPENAI_API_KEY="sk-secret-value\nOPENAI_MODEL_ID=m"\n', "line 1: the quote"),
        ('LESSONS_HOME="D:\\notes\\travel"', "backslash"),
        ("OPENAI_API_KEY: sk-secret-value", "not NAME=value"),
        ("set OPENAI_API_KEY=sk-secret-value", "not NAME=value"),
        ("sk-secret-value", "not NAME=value"),
        ("$env:OPENAI_API_KEY=sk-secret-value", "Write it as OPENAI_API_KEY"),
        ("openai_api_key=sk-secret-value", "Write it as OPENAI_API_KEY"),
        ("OPENAI_API_BASE=http://localhost:1", "Write it as OPENAI_BASE_URL"),
        ("OPENAI_API_KEY=sk-secret-value\u200b", "Paste it again"),
        ("OPENAI_BASE_URL=localhost:11434", "OPENAI_MODEL_ID is not"),
        ("OPENAI_BASE_URL=http:/localhost", "not a web address"),
        ("OPENAI_BASE_URL=https://me:sk-secret-value@localhost", "has a login"),
        ("PHOENIX_PORT=70000", "from 1 to 65535"),
        ("LESSONS_TIMEOUT=soon", "whole number"),
        ("LESSONS_DATABASE_URL=mysql://me:sk-secret-value@localhost/db", "must look like"),
        ("LESSONS_DATABASE_URL=postgres://me:sk-secret-value@x@localhost/db", "%40"),
    ],
)
def test_a_wrong_file_is_named_without_its_secrets(load, content, words):
    with pytest.raises(UsageError) as refusal:
        load(content).endpoints.get("openai")
    assert words in str(refusal.value)
    assert "sk-secret-value" not in str(refusal.value)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffOPENAI_API_KEY=sk-1\r\n",
        "export OPENAI_API_KEY = 'sk-1'  # mine",
        "OPENAI_API_KEY=\u201csk-1\u201d",
        'OPENAI_API_KEY="Bearer sk-1 "\nOPENAI_BASE_URL=\nOTHER_TOOL="two\nlines"',
    ],
)
def test_a_key_as_people_paste_it_works_with_the_stated_default_model(load, content):
    endpoint = load(content).endpoints["openai"]
    assert (endpoint.key, endpoint.model_id) == ("sk-1", "gpt-5.4-mini")
    assert endpoint.url == "https://api.openai.com/v1"


def test_blank_in_the_shell_is_unset_and_a_different_value_wins_with_a_note(load):
    settings = load(
        "OPENAI_API_KEY=from-file\nOPENAI_MODEL_ID=from-file",
        OPENAI_MODEL_ID="",
        OPENAI_API_KEY="from-shell",
        ANTHROPIC_BASE_URL=" ",
    )
    endpoint = settings.endpoints["openai"]
    assert (endpoint.key, endpoint.model_id) == ("from-shell", "from-file")
    [note] = settings.notes
    assert "OPENAI_API_KEY" in note
    assert "from-" not in note
    export(settings)
    assert "ANTHROPIC_BASE_URL" not in os.environ


def test_the_example_file_sets_nothing_and_names_every_setting(load):
    example = (ROOT / ".env.example").read_text()
    assert load(example).from_file == {}
    assert all(f"{name}=" in example for name in NAMES)


def test_env_is_found_beside_the_lesson_and_its_paths_start_there(load, tmp_path):
    (tmp_path / "course").mkdir()
    (tmp_path / "course" / ".env").write_text("LESSONS_HOME=data")
    assert load_settings(tmp_path / "course").home == tmp_path / "course" / "data"


@pytest.mark.parametrize(
    ("pasted", "url"),
    [
        ("localhost:11434", "http://localhost:11434/v1"),
        ("http://127.0.0.1:1234/v1/", "http://127.0.0.1:1234/v1"),
        ("https://example.com/api/v2/chat/completions", "https://example.com/api/v2"),
        ("example.com", "https://example.com/v1"),
        ("[::1]:8000", "http://[::1]:8000/v1"),
        ("https://api.groq.com/v1", "https://api.groq.com/openai/v1"),
        ("openrouter.ai/api", "https://openrouter.ai/api/v1"),
        ("https://me.services.ai.azure.com/", "https://me.services.ai.azure.com/openai/v1"),
        ("me.openai.azure.com.example", "https://me.openai.azure.com.example/v1"),
    ],
)
def test_model_urls(pasted, url):
    assert addresses.openai_url("URL", pasted) == url


@pytest.mark.parametrize(
    "tail",
    [
        "",
        "/openai",
        "/openai/v1/",
        "/openai/responses?api-version=2025-04-01-preview",
        "/openai/deployments/mine/chat/completions?api-version=2023-07-01-preview",
    ],
)
def test_azure_urls(tail):
    host = "https://me.openai.azure.com"
    assert addresses.openai_url("URL", host + tail) == f"{host}/openai/v1"


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/traces", "/v1/messages/"])
def test_collector_and_anthropic_urls(tail):
    assert addresses.root_url("URL", f"http://localhost:7000{tail}") == "http://localhost:7000"


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_postgres_urls(scheme):
    assert addresses.database_url("URL", f"{scheme}://u:p@h/d") == "postgresql+psycopg://u:p@h/d"


@given(
    st.lists(
        st.sampled_from(
            ["http://", "localhost", ":", "80", "/", "v1", "[", "]", "@", "?", " ", "é"]
        )
    )
)
def test_any_url_is_refused_or_settles_in_one_step(parts):
    try:
        url = addresses.openai_url("URL", "".join(parts))
    except UsageError:
        return
    assert url.startswith(("http://", "https://"))
    assert addresses.openai_url("URL", url) == url


@pytest.mark.parametrize(
    ("flags", "settings", "words"),
    [
        (["--user", "x" * 201], {}, "1 to 200 characters"),
        ([], {"https_proxy": "ftp://127.0.0.1:1"}, "https_proxy must start with"),
        ([], {"OTEL_EXPORTER_OTLP_ENDPOINT": "http:/localhost"}, "not a web address"),
        ([], {"SSL_CERT_FILE": "gone.pem"}, "SSL_CERT_FILE is gone.pem"),
        (["--session", " "], {}, "1 to 200 characters"),
        (["--session", "a", "--continue"], {}, "not allowed with"),
        ([], {"OPENAI_BASE_URL": "", "LESSONS_LOCAL_MODEL": "typo"}, "LESSONS_LOCAL_MODEL is typo"),
    ],
)
def test_wrong_usage_or_settings_exit_with_2(course, server, flags, settings, words):
    result = course.run("10", "hi", flags=flags, **settings)
    assert words in result.err
    assert (result.status, server.requests) == (2, [])


def test_a_home_with_an_awkward_name_works(course):
    name = "my 100% café #1" + ("?" if os.name == "posix" else "")
    assert course.run("10", "hi", LESSONS_HOME=str(course.folder / name)).status == 0
    assert (course.folder / name / "lessons.db").exists()


@pytest.mark.parametrize(
    "wrong",
    [
        {"ANTHROPIC_BASE_URL": "localhost:1"},
        {"ANTHROPIC_BASE_URL": "http:/localhost", "ANTHROPIC_MODEL_ID": "m"},
        {"ANTHROPIC_API_KEY": "two words"},
    ],
)
def test_wrong_settings_for_one_api_raise_only_when_it_is_asked_for(load, wrong):
    settings = load(OPENAI_API_KEY="sk-1", OTEL_EXPORTER_OTLP_ENDPOINT="unix:///otel", **wrong)
    export(settings)
    assert list(settings.endpoints) == ["openai", "anthropic"]
    assert settings.endpoints.get("openai").key == "sk-1"
    with pytest.raises(UsageError, match="ANTHROPIC_"):
        settings.endpoints.get("anthropic")


def test_another_programs_anthropic_url_stops_only_the_lessons_that_would_use_it(course):
    course.env["ANTHROPIC_MODEL_ID"] = ""
    assert course.lessons("down").status == 0
    assert "not usable  ANTHROPIC_BASE_URL is set, but" in course.lessons("status").out
    assert course.run("06", "hi").status == 0
    refused = course.run("02", "hi")
    assert (refused.status, "ANTHROPIC_MODEL_ID is not" in refused.err) == (2, True)


@pytest.fixture
def system_proxy(monkeypatch):
    """As CPython has it on macOS and Windows: any proxy variable hides the system's settings."""
    system = {"https": "http://127.0.0.1:3128"}
    monkeypatch.setattr(request, "getproxies", lambda: request.getproxies_environment() or system)
    monkeypatch.setattr(request, "proxy_bypass", lambda host: host.endswith(".school.example"))


@pytest.mark.usefixtures("system_proxy")
def test_the_systems_proxy_still_applies_except_to_this_machine_and_its_own_exceptions(load):
    export(load("OPENAI_API_KEY=sk-1\nPHOENIX_COLLECTOR_ENDPOINT=traces.school.example"))
    assert request.getproxies() == {
        "https": "http://127.0.0.1:3128",
        "no": "localhost,127.0.0.1,traces.school.example",
    }


@pytest.mark.usefixtures("system_proxy")
def test_a_proxy_in_the_shell_wins_over_the_systems(load):
    export(load(HTTP_PROXY="http://127.0.0.1:8080"))
    assert request.getproxies() == {"http": "http://127.0.0.1:8080", "no": "localhost,127.0.0.1"}


def test_with_no_proxy_anywhere_no_variable_is_set(load, monkeypatch):
    monkeypatch.setattr(request, "getproxies", dict)
    export(load())
    assert request.getproxies_environment() == {}
