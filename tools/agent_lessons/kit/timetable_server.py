"""The MCP server of lesson 13: a made-up train timetable, served over standard input and output.

It knows nothing of Agno or of any model. Any MCP client can list its tool and call it.
"""

from mcp.server.mcpserver import MCPServer

DEPARTURES = {
    "porto": ["08:39", "14:09"],
    "faro": ["10:02", "18:35"],
    "coimbra": ["07:15", "16:30"],
    "braga": ["09:45", "19:20"],
}

server = MCPServer("timetable", log_level="WARNING")


@server.tool(structured_output=False)
def departures(city: str) -> str:
    """Get the times at which trains leave for a city."""
    if times := DEPARTURES.get(city.strip().lower()):
        return f"Timetable for {city}: first train {times[0]}, last train {times[-1]}"
    return f"No trains go to {city}."


if __name__ == "__main__":
    server.run("stdio")
