"""What the local server does about tool calls, with a scripted server in llama.cpp's place."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
import json
import math
import socket
import threading

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import UsageError
from agent_lessons.services.background import Service
from agent_lessons.services.models import local_model
from agent_lessons.services.models.tool_help import NO_CALL, ONE_CALL, TOWARDS_A_CALL, in_front_of
from agent_lessons.settings import load_settings
import httpx2
from openai import APIStatusError, OpenAI
import pytest
import uvicorn

KEY = "the-local-key"
TOOLS = [{"type": "function", "function": {"name": "get_fare", "description": "Get a fare."}}]


@contextmanager
def front(address):
    config = uvicorn.Config(in_front_of(address, KEY), lifespan="off", ws="none", log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        serving = uvicorn.Server(config)
        pool.submit(serving.run, [listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            serving.should_exit = serving.force_exit = True


@pytest.fixture
def ask(server):
    """Returns the reply's words, and the arguments of its calls."""

    def asked(line, stream=False, **options):
        request = {"model": "m", "messages": [{"role": "user", "content": line}], "tools": TOOLS}
        answer = client.chat.completions.create(stream=stream, **request | options)
        if stream:
            parts = [choice.delta for chunk in answer for choice in chunk.choices]
        else:
            parts = [answer.choices[0].message]
        calls = [call for part in parts for call in part.tool_calls or []]
        words = "".join(part.content or "" for part in parts)
        return words, "".join(call.function.arguments or "" for call in calls)

    with front(server.url) as url, OpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
        yield asked


def call(**arguments):
    return Reply(calls=[("get_fare", json.dumps(arguments))])


def scored(*probabilities):
    tokens = [{"token": "x", "logprob": math.log(probability)} for probability in probabilities]
    choice = {"message": {"content": ""}, "finish_reason": "stop", "logprobs": {"content": tokens}}
    return Reply(raw=json.dumps({"choices": [choice]}))


@pytest.mark.parametrize("stream", [False, True])
def test_a_guessed_call_is_dropped_and_no_word_is_added_to_the_request(ask, server, stream):
    server.script += [call(city="New York"), scored(0.9, 0.3, 0.9), "To which city?"]
    assert ask("How much is a ticket?", stream) == ("To which city?", "")
    first, _, last = server.requests
    assert first["messages"] == [{"role": "user", "content": "How much is a ticket?"}]
    assert (first["logit_bias"], last) == (TOWARDS_A_CALL, first | {"logit_bias": NO_CALL})


@pytest.mark.parametrize("stream", [False, True])
def test_an_argument_that_the_model_is_sure_of_stands_though_nobody_said_it(ask, server, stream):
    server.script += [call(city="Madrid"), scored(0.2, 0.9, 0.9)]
    assert ask("And Spain's capital?", stream) == ("", '{"city": "Madrid"}')


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_repeats_a_call_is_asked_for_again_one_call_at_a_time(ask, server, stream):
    server.script += [Reply(calls=call(city="Faro").calls * 3), call(city="Faro")]
    assert ask("Faro?", stream) == ("", '{"city": "Faro"}')
    assert [request.get("stop") for request in server.requests] == [None, ONE_CALL]


def test_a_request_that_does_not_stream_gets_what_the_model_server_would_give(server):
    request = {"model": "m", "messages": [{"role": "user", "content": "Faro"}], "tools": TOOLS}
    server.respond = lambda _: Reply("One moment.", call(city="Faro").calls)
    with front(server.url) as url:
        answers = []
        for address in (server.url, url):
            server.requests.clear()  # the ids count them
            client = OpenAI(base_url=f"{address}/v1", api_key=KEY)
            answers.append(client.chat.completions.create(**request))
    direct, helped = answers
    assert (helped.object, helped.choices, helped.usage) == (
        direct.object,
        direct.choices,
        direct.usage,
    )


@pytest.mark.parametrize(
    "reply",
    [
        call(city="Évora", day="Monday"),
        call(city="東京"),
        call(),
        Reply(calls=call(city="Évora").calls + call(city="東京").calls),
        Reply(calls=[("get_fare", '{"city": "New Y')]),
        Reply("One moment.", call(city="New York").calls),
        Reply("Hello."),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_any_other_reply_is_asked_for_once_and_passed_on(ask, server, reply, stream):
    server.script.append(reply)
    arguments = "".join(written for _, written in reply.calls)
    assert ask("évora? 東京まで?", stream) == (reply.text or "", arguments)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("options", "bias"),
    [
        ({"tools": []}, None),
        ({"tool_choice": "none"}, None),
        ({"logit_bias": {}}, {}),
        ({"logit_bias": {"5": 1}}, {"5": 1}),
        ({"tool_choice": "required"}, TOWARDS_A_CALL),
    ],
)
def test_a_request_that_makes_the_choice_itself_keeps_its_reply(ask, server, options, bias):
    server.script.append(call(city="New York"))
    assert ask("hi", **options) == ("", '{"city": "New York"}')
    assert [request.get("logit_bias") for request in server.requests] == [bias]


def test_nothing_pushes_for_another_call_after_a_result(ask, server):
    line, result = {"role": "user", "content": "Faro?"}, {"role": "tool", "content": "23 euros"}
    for messages in ([line, result], [line, result, line]):
        ask("", messages=messages)
    assert [request["logit_bias"] for request in server.requests] == [{}, TOWARDS_A_CALL]


def test_a_refusal_is_passed_on(ask, server):
    server.script.append(Reply("Too long.", status=400))
    with pytest.raises(APIStatusError, match=r"400.*Too long"):
        ask("hi")


def test_words_arrive_at_once_and_hanging_up_reaches_the_model():
    hung_up = threading.Event()

    def one_word_and_no_end():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(
                b'HTTP/1.1 200 OK\r\n\r\ndata: {"choices":[{"delta":{"content":"Hi"}}]}\n\n'
            )
            while connection.recv(65536):
                pass
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=one_word_and_no_end, daemon=True).start()
        with front(f"http://127.0.0.1:{listener.getsockname()[1]}") as url:
            request = {
                "json": {"tools": TOOLS, "stream": True},
                "headers": {"Authorization": KEY},
                "timeout": 60,
            }
            with httpx2.stream("POST", f"{url}/v1/chat/completions", **request) as answer:
                assert "Hi" in next(answer.iter_text())
            assert hung_up.wait(60)


def test_a_warm_server_is_started_again_when_the_setting_changes(tmp_path, monkeypatch, capsys):
    (tmp_path / "waiting.py").write_text("import time; time.sleep(300)")
    start = Service.start
    monkeypatch.setattr(Service, "start", lambda s, _, *a, **k: start(s, "waiting", *a, **k))
    for name in ("check_llama_cpp", "ensure_file", "check_memory", "_is_ready"):
        monkeypatch.setattr(local_model, name, lambda *_: True)
    for name in ("LESSONS_HOME", "LESSONS_CACHE", "PYTHONPATH"):
        monkeypatch.setenv(name, str(tmp_path))
    service, endpoints, commands = local_model.service_for(load_settings()), set(), []
    try:
        for value in ("", "on", "OFF"):
            monkeypatch.setenv("LESSONS_TOOL_HELP", value)
            endpoints.add(local_model.ensure_running(load_settings()))
            commands.append(service.running().process().cmdline())
    finally:
        service.stop()
    assert ["--tool-help" in command for command in commands] == [True, True, False]
    assert (len(endpoints), capsys.readouterr().err.count("again")) == (1, 1)
    monkeypatch.setenv("LESSONS_TOOL_HELP", "2.5")
    with pytest.raises(UsageError, match="on or off"):
        load_settings()
