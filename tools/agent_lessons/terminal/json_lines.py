"""The front end for a program, such as compare: lines come in, and records go out, as JSON."""

from dataclasses import asdict, dataclass
import json
import os
import sys

from agent_lessons.record.events import Approval, Event, Finished
from agent_lessons.terminal import keyboard
from agent_lessons.text import redacted, storable

_SWITCH = "LESSONS_JSON_LINES"  # the orders, in a lesson's environment, choose this front end
RECORD_PREFIX = "\x1e"  # sets these lines apart from whatever the lesson prints


@dataclass(frozen=True)
class Orders:
    approve: bool = False  # the answer when a tool asks
    session: str = ""  # what the name of a new session starts with
    folder: str = ""  # for files that tools write, in place of the learner's own

    def as_environment(self) -> dict[str, str]:
        return {_SWITCH: json.dumps(asdict(self))}


def orders_given() -> Orders | None:
    """None unless a program started this process. Its own children do not inherit them."""
    given = os.environ.pop(_SWITCH, "")
    return Orders(**json.loads(given)) if given else None


@dataclass(frozen=True)
class JsonLines:
    orders: Orders = Orders()
    waits_for_replies = True

    def read_line(self, prompt: str | None) -> str | None:
        tell({"ready": True})
        quoted = keyboard.read_line(prompt)  # in quotes, a line can have line breaks
        return None if quoted is None else redacted(storable(json.loads(quoted).strip()))

    def remark(self, message: str) -> None:
        """A program needs no greeting."""

    def show(self, event: Event) -> None:
        if isinstance(event, Approval):
            event.allowed = self.orders.approve
        elif isinstance(event, Finished):
            tell({"turn": asdict(event.turn)})


def tell(event: dict[str, object]) -> None:
    print(f"\n{RECORD_PREFIX}{json.dumps(event)}", file=sys.__stdout__, flush=True)
