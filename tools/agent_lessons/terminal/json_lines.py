"""The front end for a program, such as compare: each turn's record, as a line of JSON."""

from dataclasses import asdict
import json

from agent_lessons.record.events import Event, Finished
from agent_lessons.terminal import keyboard

SWITCH = "LESSONS_JSON_LINES"  # set in a lesson's environment, to choose this front end
RECORD_PREFIX = "\x1e"  # sets these lines apart from whatever the lesson prints


class JsonLines:
    waits_for_replies = True

    def read_line(self, prompt: str | None) -> str | None:
        _tell({"ready": True})
        return keyboard.read_line(prompt)

    def remark(self, message: str) -> None:
        """A program needs no greeting."""

    def show(self, event: Event) -> None:
        if isinstance(event, Finished):
            _tell({"turn": asdict(event.turn)})


def _tell(event: dict[str, object]) -> None:
    print(f"\n{RECORD_PREFIX}{json.dumps(event)}", flush=True)
