"""How much longer Phoenix takes to start when every core is busy.

Run it on an idle machine: uv run benchmarks/phoenix_start.py
"""

from contextlib import ExitStack
import os
import subprocess
import sys
from tempfile import TemporaryDirectory
import time

from agent_lessons.exercises.scripted import without_settings
from agent_lessons.services import phoenix
from agent_lessons.services.background import free_port
from agent_lessons.settings import load_settings


def seconds_to_start(busy_processes: int) -> float:
    with TemporaryDirectory() as home, ExitStack() as stack:
        os.environ.update(LESSONS_HOME=home, PHOENIX_PORT=str(free_port()))
        settings = load_settings()
        stack.callback(phoenix.service_for(settings).stop)
        for _ in range(busy_processes):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        started = time.monotonic()
        phoenix.ensure_ready(settings)
        return time.monotonic() - started


def main() -> None:
    clean = without_settings(os.environ)
    os.environ.clear()
    os.environ.update(clean)
    cores = os.cpu_count() or 1
    seconds_to_start(0)  # the first start also compiles Phoenix and reads it from the disk
    idle, busy = seconds_to_start(0), seconds_to_start(cores)
    print(f"Idle: {idle:.1f} s. Beside {cores} busy processes: {busy:.1f} s ({busy / idle:.1f}x).")


if __name__ == "__main__":
    main()
