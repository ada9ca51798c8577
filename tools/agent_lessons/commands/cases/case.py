"""A conversation, and what its last turn has to do."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent_lessons.record.record import Turn
from agent_lessons.record.why import find


@dataclass(frozen=True)
class Case:
    name: str
    say: tuple[str, ...]
    expect: tuple[str, ...] = ()
    reject: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    def misses(self, turn: Turn) -> Iterator[str]:
        if turn.error:
            yield f"The turn failed: {turn.error}"
            return
        yield from (f'It did not say "{t}".' for t in self.expect if not find(turn.reply, t))
        yield from (f'It said "{t}".' for t in self.reject if find(turn.reply, t))
        called = tools_called(turn)
        instead = f"only {', '.join(called)}" if called else "or any tool"
        yield from (f"It did not call {t}, {instead}." for t in self.tools if t not in called)


def tools_called(turn: Turn) -> list[str]:
    """All that the model asked for. A test cannot approve a tool, so a refused one counts."""
    made = (made for call in turn.calls for made in call.reply.tool_calls)
    return list(dict.fromkeys(each.name for each in made))


@dataclass(frozen=True)
class Run:
    turns: list[Turn]
    misses: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    case: Case
    runs: list[Run]

    @property
    def passed(self) -> int:
        return sum(not run.misses for run in self.runs)
