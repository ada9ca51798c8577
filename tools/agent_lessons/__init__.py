"""What the lessons import. Each name loads on first use, so a lesson pays only for its own."""

import gc
from importlib import import_module
import os
from typing import TYPE_CHECKING, Any

# The libraries read these while they are being imported, so lessons import this package first.
os.environ.update(
    AGNO_TELEMETRY="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
    LITELLM_LOCAL_MODEL_COST_MAP="True",  # or it fetches a price list from the internet
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",  # and a list of headers
    LITELLM_MODE="PRODUCTION",  # or it loads .env itself, unchecked
    ANTHROPIC_OPEN_TELEMETRY="false",  # its own span would count every token twice
)

if TYPE_CHECKING:
    from agent_lessons.docstring import DATA
    from agent_lessons.kit.arithmetic import calculate
    from agent_lessons.kit.coding.reading import read_task
    from agent_lessons.kit.coding.task import Task
    from agent_lessons.kit.errors import TurnFailed
    from agent_lessons.lesson import Lesson, show_step, turn
    from agent_lessons.services.endpoint import client_limits, model_id, model_settings
    from agent_lessons.startup import start
    from agent_lessons.terminal.streams import plain_terminal

__all__ = [
    "DATA",
    "Lesson",
    "Task",
    "TurnFailed",
    "calculate",
    "client_limits",
    "model_id",
    "model_settings",
    "plain_terminal",
    "read_task",
    "show_step",
    "start",
    "turn",
]

_MODULES = {
    "Lesson": "lesson",
    "DATA": "docstring",
    "Task": "kit.coding.task",
    "TurnFailed": "kit.errors",
    "calculate": "kit.arithmetic",
    "client_limits": "services.endpoint",
    "model_id": "services.endpoint",
    "model_settings": "services.endpoint",
    "plain_terminal": "terminal.streams",
    "read_task": "kit.coding.reading",
    "show_step": "lesson",
    "start": "startup",
    "turn": "lesson",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Importing an SDK makes a million objects and no garbage, so the collector can rest meanwhile.
    was_on = gc.isenabled()
    gc.disable()
    try:
        if name == "model_settings":  # it is for Agno, which the lesson is about to import anyway
            for library in ("agno.agent", "agno.models.openai.like"):
                import_module(library)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    finally:
        if was_on:
            gc.enable()
