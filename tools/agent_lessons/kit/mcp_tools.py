"""Left to itself, Agno goes on with no tools if an MCP server does not start."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stderr
from pathlib import Path
import re
from typing import Any

from agno.tools.function import ToolResult
from agno.tools.mcp import MCPTools

from .errors import LessonError

FAILURES = ("Error from MCP tool ", "MCP tool '", "Error: ")  # how Agno's words for one begin


@asynccontextmanager
async def connected(tools: MCPTools, log: Path) -> AsyncIterator[MCPTools]:
    """`async with tools`, except that a server with no tools to offer is an error."""
    async with AsyncExitStack() as stack:
        log_file = stack.enter_context(log.open("w", encoding="utf-8"))
        reason = "it offers no tools"
        try:
            with redirect_stderr(log_file):  # the server inherits this as its standard error
                await stack.enter_async_context(tools)
        except Exception as error:
            reason = str(error) or "it did not answer in time"
        if tools.functions:
            try:
                _rename(tools)
                yield tools
            finally:  # closed first, or an exception would come out wrapped in a group
                await stack.aclose()
            return
    last_words = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
    raise LessonError(
        f"The MCP server did not start: {' / '.join([reason, *last_words])[:300]}. "
        f"Check the command in StdioServerParameters, and the server's log, {log}."
    )


def _rename(tools: MCPTools) -> None:
    """MCP allows a name such as trains.departures, and model servers do not."""
    for name in list(tools.functions):
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
        if plain != name and plain in tools.functions:
            raise LessonError(f"The tools {name} and {plain} clash. Put one in exclude_tools.")
        tools.functions[plain] = tools.functions.pop(name)
        tools.functions[plain].name = plain


async def areport_errors(function: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> Any:
    """`report_errors` for an async run, where Agno also passes an MCP error off as a result."""
    try:
        result = await function(**arguments)
    except Exception as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
    if isinstance(result, ToolResult) and result.content.startswith(FAILURES):
        raise RuntimeError(result.content)
    return result
