"""`lessons play`: the real lesson runs, and the learner writes what the model would."""

import _thread
from collections.abc import Iterator
import json
import os
from threading import Lock
from typing import Any

from agent_lessons import catalog, console
from agent_lessons.exercises.scripted import Json, Reply, Server
from agent_lessons.kit.errors import UsageError
from agent_lessons.record import bodies
from agent_lessons.record.record import PLAYED
from agent_lessons.services.models.model_files import embedding_model, reranking_model
from agent_lessons.settings.course import course_settings
from agent_lessons.terminal import keyboard
from agent_lessons.terminal.sent_view import show_to_player
from agent_lessons.upkeep import overview

A_DAY = 86_400  # seconds that the lesson waits for a reply
HOW = """You play both parts. At the first prompt you are the user. At Model> you are the model, \
which knows only the request above it. End a line with \\ to go on to another."""


def play(lesson: str, flags: list[str]) -> int:
    _check_needs(catalog.find(lesson))
    one_at_a_time = Lock()  # a workflow's steps ask side by side

    def respond(request: Json) -> Reply:
        with one_at_a_time:
            try:
                return _reply_to(request)
            except KeyboardInterrupt:  # the editor reads Ctrl-C as a key, on this thread
                _thread.interrupt_main()
            except EOFError:
                pass
            return Reply("No reply was typed for the model", status=400)

    with Server() as server:
        server.respond = respond
        for api, url in (("OPENAI", f"{server.url}/v1"), ("ANTHROPIC", server.url)):
            values = {"BASE_URL": url, "API_KEY": "none", "MODEL_ID": PLAYED}
            os.environ.update({f"{api}_{name}": value for name, value in values.items()})
        os.environ["LESSONS_TIMEOUT"] = str(A_DAY)
        console.note(HOW, "none")
        return overview.run(lesson, flags)


def _check_needs(lesson: catalog.LessonFile) -> None:
    """Nothing is downloaded for a played lesson."""
    source, settings = lesson.path.read_text("utf-8", errors="replace"), course_settings()
    if lesson.name == catalog.NO_CHAT[0]:
        raise UsageError("Lesson 01 calls no model, so there is none to play. Try `play 02`.")
    small_models = {
        "embedder_settings": (settings.embedder, embedding_model(settings)),
        "reranker_settings": (settings.reranker, reranking_model(settings)),
    }
    missing = [
        f"the {model.job} model"
        for name, (server, model) in small_models.items()
        if name in source and not server and not model.path.exists()
    ]
    if missing:
        raise UsageError(
            f"{lesson.name} also needs {' and '.join(missing)}, which a person cannot play. "
            f"`lessons env --embeddings --reranker` fetches them (90 MB each), with the chat model "
            "unless you have set one. Or play another lesson, such as 10."
        )


def _reply_to(request: Json) -> Reply:
    offered = bodies.as_chat_completion(request).get("tools") or []
    tools = {tool["function"]["name"]: tool["function"] for tool in offered}
    show_to_player(bodies.call_of(request, ""), list(tools.values()))
    while not (typed := _typed("Model> ", list(tools))):
        console.note("A model always writes something. Type a reply.")
    name, _, rest = typed.partition(" ")
    if name not in tools or (rest and not rest.startswith("{")):
        return Reply(typed, usage=False)  # nobody has counted any tokens
    arguments = rest or json.dumps(dict(_arguments(tools[name].get("parameters") or {})))
    return Reply(calls=[(name, arguments)], usage=False)


def _arguments(schema: Json) -> Iterator[tuple[str, Any]]:
    for name, about in schema.get("properties", {}).items():
        is_needed = name in schema.get("required", [])
        kind = about.get("type", "JSON")
        typed = _typed(f"  {name} ({kind}{'' if is_needed else ', or leave it out'})> ", [])
        if typed or is_needed:
            yield name, typed if kind == "string" else _value(typed)


def _value(typed: str) -> Any:
    """What is not JSON goes as text. A model makes that mistake too, and the lesson must cope."""
    try:
        return json.loads(typed)
    except ValueError:
        return typed


def _typed(prompt: str, words: list[str]) -> str:
    text = keyboard.ask(prompt, words)
    while text.endswith("\\"):
        text = f"{text[:-1]}\n{keyboard.ask('...> ')}"
    return text.strip()
