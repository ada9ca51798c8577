"""A FastAPI app that asks for a key, names bad input, and has a chat page."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
import secrets
import shlex
import signal
import socket
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from sqlalchemy.exc import OperationalError

from ..errors import UsageError
from ..ledger import Ledger
from .turns import in_progress, stop

LARGEST = 1_000_000  # bytes in a request's body


def make_app(key: str, db: Any, ledger: Ledger) -> FastAPI:
    def has_key(authorization: Annotated[str, Header()] = "") -> None:
        """Any web page that you visit can send requests to loopback, but it lacks the key."""
        if not secrets.compare_digest(authorization.encode(), f"Bearer {key}".encode()):
            raise HTTPException(401, "The key is wrong. Use the one that the lesson printed.")

    app = FastAPI(
        dependencies=[Depends(has_key)],
        max_body_size=LARGEST,
        lifespan=_stop_at_ctrl_c,
        openapi_url=None,  # the /docs page would load scripts from the internet
        telemetry={"tracing": False},  # or each look at the page would be a trace
    )
    for kind in (RequestValidationError, UsageError, OperationalError):
        app.add_exception_handler(kind, _explain)
    # The page holds no data, and add_route does not ask for the key.
    page, unframed = Path(__file__).with_name("page.html"), {"X-Frame-Options": "DENY"}
    app.add_route("/chat", lambda _: FileResponse(page, headers=unframed))

    @app.get("/chat/state")
    def state(user_id: str) -> dict[str, Any]:
        sessions = db.get_sessions(
            user_id=user_id, component_id="assistant", sort_by="updated_at", include_runs=False
        )
        ids = [session.session_id for session in sessions]
        return {"sessions": ids, "booked": ledger.held(user_id), "working": list(in_progress)}

    return app


async def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"detail": f"{first['msg']}. Correct `{first['loc'][-1]}`."}, 400)
    if isinstance(error, OperationalError):
        return JSONResponse({"detail": "The database does not answer. Try again later."}, 503)
    return JSONResponse({"detail": str(error)}, 400)


@asynccontextmanager
async def _stop_at_ctrl_c(app: FastAPI) -> AsyncIterator[None]:
    """uvicorn waits for each open request before it exits, and a model can take minutes."""
    loop = asyncio.get_running_loop()
    uvicorns_handler: Any = signal.getsignal(signal.SIGINT)

    def handler(*arguments: Any) -> None:
        loop.call_soon_threadsafe(stop, *in_progress)
        uvicorns_handler(*arguments)

    signal.signal(signal.SIGINT, handler)
    yield


def free_port(wanted: str) -> int:
    """The port, once we know that it can be had. For 0, any that is free."""
    try:
        with socket.create_server(("127.0.0.1", int(wanted))) as listener:
            return int(listener.getsockname()[1])
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"Port {wanted} is in use, or no port. Give another --port.") from None


def directions(port: int, key: str, user: str) -> str:
    """A curl line, and the page's link. A browser never sends on what follows a #."""
    url = f"http://127.0.0.1:{port}"
    example = "How much is a ticket to Porto?"
    curl = ["curl", f"{url}/agents/assistant/runs", "-H", f"Authorization: Bearer {key}"]
    for field in (f"user_id={user}", "session_id=first", f"message={example}", "stream=false"):
        curl += ["--form-string", field]
    link = f"{url}/chat#{urlencode({'key': key, 'user': user})}"
    return f"\n{shlex.join(curl)}\n\nOr chat at {link}\n\nCtrl-C stops the server."
