"""The local model's process: llama.cpp's server on loopback, until it has long been idle."""

import argparse
import json
import os
from pathlib import Path
import time
import urllib.request

import psutil

CONTEXT_TOKENS = 8192
EMBEDDED_TOKENS = 512
MAX_REPLY_TOKENS = 1024  # a small model that starts repeating itself must stop some time
MATCHED_TOKENS = 3
GUESSED_TOKENS = 3  # with the last real token that is 4, and a CPU checks them in fours
IDLE_SECONDS = 30 * 60
TEMPLATE = Path(__file__).parents[2] / "data" / "chat_template.jinja"


def thread_count() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else 1024
    return min(psutil.cpu_count(logical=False) or 1, allowed)


def chat_template(thinks: bool) -> str:
    names = f'{{%- set thinks = {json.dumps(thinks)} -%}}{{%- set zero_width_space = "\u200b" -%}}'
    return names + TEMPLATE.read_text("utf-8")


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("mark", "path", "name", "port"):
        parser.add_argument(name)
    parser.add_argument("--template", choices=["thinking", "plain"])
    parser.add_argument("--embed", action="store_true")
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--idle-seconds", type=float, default=IDLE_SECONDS)
    options = parser.parse_args()
    key = os.environ["LESSONS_MODEL_KEY"]

    # Threads that spin while they wait make the model several times slower on a busy CPU, and
    # threads that sleep at once slow it on an idle one. OpenMP reads these when it is loaded.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = options.path
    # Weights are repacked for the CPU as they load, and a mapped file would be a second copy.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.model_alias = {options.name}
    params.hostnames = ["127.0.0.1"]
    params.port = int(options.port)
    # Any web page may call loopback. It does not have the key, and CORS lets it read nothing.
    params.api_keys = [key]
    params.cors_origins, params.cors_origins_explicit = f"http://127.0.0.1:{options.port}", True
    params.ui = False
    params.n_ctx, params.n_predict = CONTEXT_TOKENS, MAX_REPLY_TOKENS
    params.cache_ram_mib = 768  # keeps other prompts read, for when two agents take turns
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options.threads
    params.sampling.temp = 0.2
    if options.template:
        params.chat_template = chat_template(thinks=options.template == "thinking")
    # Guess that text which repeats the prompt goes on as it did there, and check the guess in one
    # pass. The server gives guessed tokens a false logprob of 0, but guesses none for n_predict=2.
    guessing = xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE
    params.speculative.ngram_simple.size_n = MATCHED_TOKENS
    params.speculative.ngram_simple.size_m = GUESSED_TOKENS
    if options.embed:
        params.embedding, params.cache_ram_mib = True, 0
        params.n_ctx = params.n_batch = params.n_ubatch = EMBEDDED_TOKENS
    else:
        params.speculative.types = [guessing]
    server = xllamacpp.Server(params)

    _wait_until_idle(server.listening_address, key, options.idle_seconds)
    print("Idle for a long time, so leaving. The next lesson starts the model again.", flush=True)
    os._exit(0)  # the server's threads have no way to be stopped


def _wait_until_idle(url: str, key: str, idle_seconds: float) -> None:
    request = urllib.request.Request(f"{url}/slots", headers={"Authorization": f"Bearer {key}"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    last_tasks, busy_at = None, time.monotonic()
    while time.monotonic() - busy_at < idle_seconds:
        time.sleep(idle_seconds / 20)
        with direct.open(request) as response:
            slots = json.load(response)
        tasks = [slot.get("id_task") for slot in slots]
        if tasks != last_tasks or any(slot["is_processing"] for slot in slots):
            last_tasks, busy_at = tasks, time.monotonic()


if __name__ == "__main__":
    main()
