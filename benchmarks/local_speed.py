"""The local model's speed: against llama-server, with its prompt cache, and beside Phoenix."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
import os
from pathlib import Path
import shutil
from statistics import median
import subprocess
from tempfile import TemporaryDirectory
import time
from typing import Any

from agent_lessons.course import catalog
from agent_lessons.scripted import Server, without_settings
from agent_lessons.services import local_model, phoenix
from agent_lessons.services.background import free_port
from agent_lessons.services.model_files import chosen_model
from agent_lessons.services.model_server import CONTEXT_TOKENS, thread_count
from agent_lessons.settings import Endpoint, Settings
from agent_lessons.turns.record import Turn
from agent_lessons.workbench.driver import DrivenLesson
import httpx2
from overhead import Row

PROMPT = "The train leaves the city in the morning and follows the river north. " * 6
FOODS = "cod rice bread soup cheese figs tea cake beans tuna".split()  # noqa: SIM905


def post(server: Endpoint, path: str, **body: object) -> Any:
    url, headers = server.url.removesuffix("/v1") + path, {"Authorization": f"Bearer {server.key}"}
    return httpx2.post(url, json=body, headers=headers, timeout=900, trust_env=False).json()


def timings(server: Endpoint) -> dict[str, float]:
    body = {"prompt": PROMPT, "n_predict": 32, "cache_prompt": False, "ignore_eos": True}
    return dict(post(server, "/completion", **body)["timings"])


def against_llama_server(settings: Settings) -> Iterator[Row]:
    what = "Local model against llama-server, tokens a second"
    if not (program := shutil.which("llama-server")):
        yield what, "not measured: llama-server is not on the PATH", ""
        return
    ours, port = local_model.ensure_running(settings), free_port()
    theirs = Endpoint(f"http://127.0.0.1:{port}", "none", "")
    options = f"--host 127.0.0.1 --port {port} -t {thread_count()} -c {CONTEXT_TOKENS} -np 1"
    command = [program, "-m", str(chosen_model(settings).path), *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _is_up(theirs):
                time.sleep(0.5)
            runs = [(timings(ours), timings(theirs)) for _ in range(3)]
        finally:
            process.kill()
    for name, key in (("read", "prompt_per_second"), ("written", "predicted_per_second")):
        mine, other = (median(run[side][key] for run in runs) for side in (0, 1))
        yield (
            f"{what} {name}",
            f"{mine / other:.2f}x ({mine:.1f} against {other:.1f})",
            "1x or more",
        )


def _is_up(server: Endpoint) -> bool:
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{server.url}/health", trust_env=False).is_success
    return False


def prompt_cache(settings: Settings) -> Iterator[Row]:
    model = local_model.ensure_running(settings)
    for name, numbers in [
        ("10", ["10"]),
        ("11", ["11"]),
        ("14", ["14"]),
        ("compare", ["09", "10"]),
    ]:
        turns = _tenth_turns(model, numbers)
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
        new = len(post(model, "/tokenize", content=new_text)["tokens"])
        what = f"Tokens read at turn 10 against its new tokens, {name}"
        yield what, f"{read / new:.2f}x ({read} against {new})", "1.2x"


def _tenth_turns(model: Endpoint, numbers: Sequence[str]) -> list[Turn]:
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
    for _ in range(5):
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
    yield what, f"{median(busy) / median(idle):.2f}x", "1.3x"
