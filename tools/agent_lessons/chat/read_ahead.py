"""Has the local model read a lesson's fixed prompt while the learner types the first line.

The prompt is the one in the log, from the last time, so none of the lesson's code runs for this.
"""

from contextlib import suppress
import threading

from agent_lessons.kit.errors import LessonError
from agent_lessons.record.session import Session
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint
from agent_lessons.storage.log import TurnLog

_STAND_IN = "\ue001"  # from the private use area, so it is in no prompt


def start_reading(server: Endpoint, log: TurnLog, session: Session) -> threading.Thread:
    reading = threading.Thread(target=_read, args=[server, log, session], daemon=True)
    reading.start()
    return reading


def wait_for(reading: threading.Thread | None) -> None:
    """A request that came sooner would be given another slot, and read it all again."""
    while reading and reading.is_alive():
        reading.join(0.1)  # on Windows, Ctrl-C does not end a longer wait


def _read(server: Endpoint, log: TurnLog, session: Session) -> None:
    with suppress(LessonError):  # the first turn will say what is wrong
        for entry in log.entries(1, lesson=session.lesson, user_id=session.user):
            for call in log.turn(entry).calls[:1]:
                first = call.request.get("messages", [])[:1]
                prompt = [message for message in first if message["role"] != "user"]
                messages = [*prompt, {"role": "user", "content": _STAND_IN}]
                text = template.prompt(server, call.request | {"messages": messages})
                fixed = text.partition(_STAND_IN)[0]
                template.post(server, "/completion", {"prompt": fixed, "n_predict": 0})
