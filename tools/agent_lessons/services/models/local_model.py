"""Starts the local model's server, or finds the one that is already warm."""

import secrets
import time

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.services.background import Running, Service, free_port, port_is_taken
from agent_lessons.services.models.machine import check_llama_cpp, check_memory
from agent_lessons.services.models.model_files import (
    CannotConvertError,
    LocalModel,
    chosen_model,
    embedding_model,
    ensure_file,
    reranking_model,
)
from agent_lessons.settings import Endpoint, Settings
from agent_lessons.text import keep_secret
import httpx2

_LOAD_SECONDS = 300


def service_for(settings: Settings, model: LocalModel | None = None) -> Service:
    return Service(settings.home, f"model-{(model or chosen_model(settings)).key}")


def ensure_running(settings: Settings, model: LocalModel | None = None) -> Endpoint:
    """Return the endpoint of `model`, or else of the chat model, once it is ready to answer."""
    model = model or chosen_model(settings)
    service = service_for(settings, model)
    running = service.running()
    if not running:
        check_llama_cpp()  # before gigabytes are downloaded for it
        try:
            ensure_file(model)
        except CannotConvertError:
            if not model.otherwise:
                raise
            console.note(f"{model.name} cannot be had here, so {model.otherwise.name} stands in.")
            return ensure_running(settings, model.otherwise)
        with service.lock():
            running = service.running() or _start(service, model)
    keep_secret(running.key)
    if not _is_ready(running):
        with console.working(f"Loading {model.name}"):
            _wait(service, running)
    return Endpoint(f"http://127.0.0.1:{running.port}/v1", running.key, model.name)


def connect_embedder(settings: Settings) -> Endpoint:
    """The server in the settings, or else ours. That leaves when idle, and this starts it again."""
    return settings.embedder or ensure_running(settings, embedding_model(settings))


def connect_reranker(settings: Settings) -> Endpoint:
    return settings.reranker or ensure_running(settings, reranking_model(settings))


def _start(service: Service, model: LocalModel) -> Running:
    check_memory(model)
    # The same port and key as last time, so that a lesson that is still open carries on.
    last = service.last_started()
    port = last.port if last and not port_is_taken(last.port) else free_port()
    key = last.key if last and last.key else secrets.token_hex(16)
    arguments = [str(model.path), model.name, str(port)]
    if model.job == "embedding":
        arguments += ["--embed"]
    elif model.job == "chat" and model.recipe:
        arguments += ["--template", "thinking" if model.recipe.thinks else "plain"]
    program = "rerank_server" if model.job == "reranking" else "model_server"
    return service.start(
        f"agent_lessons.services.models.{program}",
        arguments,
        {"LESSONS_MODEL_KEY": key},
        port=port,
        label=model.name,
        key=key,
    )


def _is_ready(running: Running) -> bool:
    url = f"http://127.0.0.1:{running.port}/health"
    try:
        return httpx2.get(url, timeout=5, trust_env=False, verify=False).is_success
    except httpx2.HTTPError:
        return False


def _wait(service: Service, running: Running) -> None:
    deadline = time.monotonic() + _LOAD_SECONDS
    while not _is_ready(running):
        time.sleep(0.2)
        if not running.process() or time.monotonic() > deadline:
            service.stop()
            raise LessonError(f"The local model did not start. {_diagnose(service)}")


def _diagnose(service: Service) -> str:
    log = service.log.read_text(encoding="utf-8", errors="replace")
    if "failed to allocate" in log or "bad_alloc" in log:
        advice = "It ran out of memory. Close other programs, or use a key (see .env.example)."
    elif "failed to load model" in log:
        advice = "The file is not a whole GGUF model. Check LESSONS_LOCAL_MODEL."
    else:
        advice = "Run the lesson again, or use a key (see .env.example)."
    return f"{advice} {service.last_words()}"
