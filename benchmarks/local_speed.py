"""The local model's speed: against other servers, the memory, its cache, and Phoenix."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
import os
from pathlib import Path
import secrets
from statistics import median
import subprocess
import sys
from tempfile import TemporaryDirectory
import time

from agent_lessons import catalog
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.scripted import Server, without_settings
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Turn
from agent_lessons.services import phoenix
from agent_lessons.services.background import free_port
from agent_lessons.services.models import local_model
from agent_lessons.services.models.model_files import chosen_model
from agent_lessons.services.models.model_server import CONTEXT_TOKENS, thread_count
from agent_lessons.services.models.template import post, prompt
from agent_lessons.settings import Endpoint, Settings
import httpx2
import numpy as np
from overhead import Row

PROMPT = "The train leaves the city in the morning and follows the river north. " * 3
FOODS = ("cod", "rice", "bread")
CODE = """def total(fares, city, travellers):
    if city not in fares:
        raise ValueError(f"No trains go to {city}.")
    if travellers < 1:
        raise ValueError("Somebody has to travel.")
    price = fares[city] * travellers
    return round(price * 0.9) if travellers > 9 else price"""
TASKS = {  # what is asked, and how many tokens of the reply are timed
    "a code edit": (f"Rename price to cost. Reply with the code alone.\n\n{CODE}", 64),
    "prose": ("Describe a train journey along a river, in one paragraph.", 64),
}


def timings(server: Endpoint) -> dict[str, float]:
    body = {"prompt": PROMPT, "n_predict": 16, "cache_prompt": False, "ignore_eos": True}
    return dict(post(server, "/completion", body)["timings"])


def written_a_second(servers: Sequence[Endpoint], task: str) -> list[float]:
    """Every server gets the very same text, whatever its own template would make of it."""
    question, tokens = TASKS[task]
    text = prompt(servers[0], {"messages": [{"role": "user", "content": question}]})
    body = {"prompt": text, "n_predict": tokens, "temperature": 0}
    rates: dict[str, list[float]] = {server.url: [] for server in servers}
    for server in (*servers, *reversed(servers)):  # so that a drift in speed falls on all alike
        rates[server.url] += [post(server, "/completion", body)["timings"]["predicted_per_second"]]
    return [median(measured) for measured in rates.values()]


def against_release(settings: Settings, checkout: Path | None) -> Iterator[Row]:
    what = "Tokens written a second against the earlier release's server"
    if not checkout:
        yield what, "not measured: give --released DIR"
        return
    if not (file := next((checkout / "tools").rglob("model_server.py"), None)):
        raise UsageError(f"{checkout} has no model server. Give --released a clone of the course.")
    ours = local_model.ensure_running(settings)
    command = [sys.executable, "-P", file, "benchmark", chosen_model(settings).path, "earlier"]
    with _other_server(command, "LESSONS_MODEL_KEY", PYTHONPATH=str(checkout / "tools")) as theirs:
        for task in TASKS:
            now, before = written_a_second([ours, theirs], task)
            yield f"{what}, {task}", f"{now / before:.2f}x ({now:.1f} against {before:.1f})"


def against_native(settings: Settings, program: Path | None) -> Iterator[Row]:
    what = "against llama.cpp built for this CPU"
    if not program:
        yield f"Tokens a second {what}", "not measured: give --native FILE"
        return
    if not program.is_file():
        raise UsageError(f"{program} is not a file. Give --native the path of a llama-server.")
    ours, model = local_model.ensure_running(settings), chosen_model(settings).path
    command = [program.resolve(), "-m", model, "-c", CONTEXT_TOKENS, "-t", thread_count(), "--port"]
    with _other_server(command, "LLAMA_API_KEY") as theirs:
        read = [timings(server)["prompt_per_second"] for server in (ours, theirs) * 3]
        rates = {"read": [median(read[::2]), median(read[1::2])]}
        rates["written"] = written_a_second([ours, theirs], "prose")
    for verb, (wheel, native) in rates.items():
        figures = f"{wheel / native:.2f}x ({wheel:.1f} against {native:.1f})"
        yield f"Tokens {verb} a second {what}", figures


@contextmanager
def _other_server(command: Sequence[object], key_name: str, **variables: str) -> Iterator[Endpoint]:
    """The port is added to the command, and the key is given in the variable `key_name`."""
    port, key = str(free_port()), secrets.token_hex(16)
    server = Endpoint(f"http://127.0.0.1:{port}/v1", key, "other")
    with subprocess.Popen(
        [*map(str, command), port],
        env=os.environ | variables | {key_name: key},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            while not _is_up(server):
                if process.poll() is not None:
                    raise LessonError("The other server did not start. Free some memory.")
                time.sleep(0.5)
            yield server
        finally:
            process.kill()


def _is_up(server: Endpoint) -> bool:
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{server.url}/health", trust_env=False).is_success
    return False


def against_memory(settings: Settings) -> Iterator[Row]:
    """To write a token is to read every weight, so the memory's bandwidth is the ceiling."""
    [rate] = written_a_second([local_model.ensure_running(settings)], "prose")
    used, available = rate * chosen_model(settings).path.stat().st_size / 1e9, _bandwidth() / 1e9
    figures = f"{rate:.1f} tokens a second: {used:.1f} GB/s against {available:.1f}"
    what = "Weights read while writing prose, against the memory's bandwidth"
    yield what, f"{used / available:.2f}x ({figures})"


def _bandwidth() -> float:
    """The most bytes a second that as many threads as the model has can read."""
    numbers, threads, seconds = np.ones(2**28, np.int32), thread_count(), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(7):
            began = time.perf_counter()
            list(pool.map(np.max, np.array_split(numbers, threads)))
            seconds.append(time.perf_counter() - began)
    return numbers.nbytes / min(seconds)


def prompt_cache(settings: Settings) -> Iterator[Row]:
    model = local_model.ensure_running(settings)
    for name, numbers in [
        ("10", ["10"]),
        ("11", ["11"]),
        ("14", ["14"]),
        ("compare", ["09", "10"]),
    ]:
        turns = _last_turns(model, numbers)
        calls = [call for turn in turns for call in turn.calls]
        read = sum((call.tokens_in or 0) - (call.tokens_cached or 0) for call in calls)
        # New tokens: each new message in its chat markup, and the markup that asks for a reply.
        new_text = "".join(
            "".join(
                f"<|im_start|>{m.role}\n{m.text}<|im_end|>\n"
                for m in call.messages
                if m.mark == "new"
            )
            + "<|im_start|>assistant\n<think>\n\n</think>\n"
            for call in calls
        )
        new = len(post(model, "/tokenize", {"content": new_text})["tokens"])
        what = f"Tokens read at turn {len(FOODS)} against its new tokens, {name}"
        yield what, f"{read / new:.2f}x ({read} against {new})"


def _last_turns(model: Endpoint, numbers: Sequence[str]) -> list[Turn]:
    with Server() as collector, TemporaryDirectory() as home, ExitStack() as stack:
        environment = without_settings(os.environ) | {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": model.key,
            "OPENAI_MODEL_ID": model.model_id,
            "PHOENIX_COLLECTOR_ENDPOINT": collector.url,
            "LESSONS_HOME": home,
        }
        paths = [catalog.original(number).path for number in numbers]
        lessons = [stack.enter_context(DrivenLesson(path, environment)) for path in paths]
        for food in FOODS:
            turns = [lesson.say(f"Is {food} cheap? Yes or no.") for lesson in lessons]
    return turns


def beside_phoenix(settings: Settings) -> Iterator[Row]:
    def seconds() -> float:
        measured = timings(model)
        return measured["prompt_ms"] + measured["predicted_ms"]

    model = local_model.ensure_running(settings)
    idle, busy = [], []
    for _ in range(3):
        idle.append(seconds())
        with TemporaryDirectory() as home:
            url = f"http://127.0.0.1:{free_port()}"
            fresh = replace(settings, home=Path(home), phoenix_url=url, starts_phoenix=True)
            phoenix.ensure_started(fresh)
            try:
                busy.append(seconds())
            finally:
                phoenix.service_for(fresh).stop()
    what = "The local model's reply while Phoenix starts, against idle"
    yield what, f"{median(busy) / median(idle):.2f}x"
