"""Whether this machine can run the local model."""

import platform
import subprocess
import sys

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.services.models.model_files import LARGER, SMALLER, SUPPORTED, LocalModel
from agent_lessons.text import one_line
import psutil

_CONTEXT_BYTES = 1e9  # roughly what the context and the prompt cache add to the weights
_OTHERWISE = "use a key or Ollama (see .env.example)"


def check_llama_cpp() -> None:
    """Load it in a process of its own: on a CPU that it was not built for, that is fatal."""
    command = [sys.executable, "-P", "-c", "import xllamacpp"]
    tried = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if tried.returncode == 0:
        return
    lines = tried.stderr.decode(errors="replace").strip().splitlines()
    reason = one_line(lines[-1], 200) if lines else f"it crashed with status {tried.returncode}"
    if "libgomp" in reason:
        advice = "Run `sudo apt install libgomp1` or `sudo dnf install libgomp`, or"
    elif "DLL load failed" in reason:
        advice = "Install Microsoft's Visual C++ Redistributable, or"
    elif "No module named" in reason:
        advice = "It has no build for macOS 12 or Windows on Arm. Elsewhere, run `uv sync`. Or"
    elif (release := platform.mac_ver()[0]) and [*map(int, release.split("."))] < [13, 3]:
        advice = "It needs macOS 13.3 or later. Update macOS, or"  # though its wheel says 13.0
    else:
        advice = "Run `uv sync --reinstall-package xllamacpp`, or"
    raise LessonError(
        f"The local model needs the xllamacpp package, which does not load ({reason}). "
        f"{advice} {_OTHERWISE}."
    )


def check_memory(model: LocalModel) -> None:
    """Only a warning: macOS understates what is free, and any system can swap."""
    try:
        free = psutil.virtual_memory().available
    except (OSError, RuntimeError, psutil.Error):
        return
    needed = model.path.stat().st_size + _CONTEXT_BYTES
    if free < needed:
        smaller = (
            f"set LESSONS_LOCAL_MODEL={SMALLER}, " if model.recipe == SUPPORTED[LARGER] else ""
        )
        console.warn(
            f"{model.name} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB "
            f"is free. If it is slow or does not start, close other programs, {smaller}or "
            f"{_OTHERWISE}."
        )
