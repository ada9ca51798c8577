"""Connects to an MCP server. Left to itself, Agno would carry on with no tools."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stderr
from pathlib import Path

from agent_lessons.errors import LessonError
from agent_lessons.text import one_line
from agent_lessons.turns.attempt import current_attempt
from agno.tools.mcp import MCPTools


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
                current_attempt().fail(LessonError(stopped))

        if tools.functions:
            for function in tools.functions.values():
                function.post_hook = fail_the_turn_if_it_died
            yield tools
            return
    last_words = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
    raise LessonError(
        f"The MCP server did not start: {one_line(' / '.join([reason, *last_words]), 300)}. "
        f"Check the command in StdioServerParameters, and the server's log, {log}."
    )
