"""Connects to an MCP server. Left to itself, Agno would carry on with no tools."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stderr
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any

from agent_lessons.kit.errors import LessonError
from agent_lessons.record.open_turn import fail_the_turn
from agent_lessons.text import one_line
from agno.tools.mcp import MCPTools

_tool_error: ContextVar[str | None] = ContextVar("tool_error", default=None)


@asynccontextmanager
async def connected(tools: MCPTools, log: Path) -> AsyncIterator[MCPTools]:
    async with AsyncExitStack() as stack:
        log_file = stack.enter_context(log.open("w", encoding="utf-8"))
        reason = "it offers no tools"
        try:
            with redirect_stderr(log_file):  # the server inherits this as its standard error
                await stack.enter_async_context(tools)
        except Exception as error:
            reason = str(error) or "it did not answer in time"

        async def fail_the_turn_if_it_died() -> None:
            if not await tools.is_alive():
                stopped = f"The MCP server has stopped. Start the lesson again. Its log is {log}."
                fail_the_turn(LessonError(stopped))

        if tools.functions:
            for function in tools.functions.values():
                function.post_hook = fail_the_turn_if_it_died
            _raise_tool_errors(tools)
            try:
                yield tools
            finally:  # closed first, or an exception would come out wrapped in a group
                await stack.aclose()
            return
    last_words = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
    raise LessonError(
        f"The MCP server did not start: {one_line(' / '.join([reason, *last_words]), 300)}. "
        f"Check the command in StdioServerParameters, and the server's log, {log}."
    )


def _raise_tool_errors(tools: MCPTools) -> None:
    """Agno passes a tool's error off as its result, in Python's repr, and the span says OK."""
    session: Any = tools.session
    call_tool = session.call_tool

    async def noting_errors(*args: Any, **kwargs: Any) -> Any:
        result = await call_tool(*args, **kwargs)
        if result.is_error:
            _tool_error.set("\n".join(getattr(part, "text", "") for part in result.content))
        return result

    def raising(entrypoint: Any) -> Any:
        @wraps(entrypoint)
        async def call(*args: Any, **kwargs: Any) -> Any:
            _tool_error.set(None)
            result = await entrypoint(*args, **kwargs)
            if (error := _tool_error.get()) is not None:
                raise RuntimeError(error or "The tool failed, and gave no reason.")
            return result

        return call

    session.call_tool = noting_errors
    for function in tools.functions.values():
        function.entrypoint = raising(function.entrypoint)
