"""The customer's page and the staff page: uv run app.py [--port N]"""

import argparse
import logging
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from threading import Thread
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from uuid import UUID, uuid4

import uvicorn
from agent_lessons.kit.cards import mask_cards
from fastapi import Depends, FastAPI, Form, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi.templating import Jinja2Templates
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

import help_pages
import logins
import settings
import shop
import turns
from assistant import printable
from markup import markdown
from tables import Refund

SAMPLE_ACCOUNTS = {"customer-1": "customer", "customer-2": "customer", "staff-1": "staff"}
LARGEST_BODY = 50_000  # bytes

app = FastAPI(openapi_url=None)
app.mount("/static", StaticFiles(directory=settings.HERE / "static"))
templates = Jinja2Templates(settings.HERE / "pages")  # it escapes every value


def when(seconds: float) -> str:
    """In the shop's time zone."""
    return datetime.fromtimestamp(seconds).astimezone().strftime("%d %b %Y, %H:%M %Z")


templates.env.globals.update(
    markdown=markdown, when=when, describe=shop.describe, sources_of=turns.sources_of
)


def page(request: Request, file: str, status: int = 200, **values: Any) -> Response:
    return templates.TemplateResponse(request, f"{file}.html", values, status)


def signed_in(request: Request, role: str) -> str:
    if name := logins.name_of(request.cookies.get(role, ""), role):
        return name
    raise HTTPException(401, f"You are not signed in. Open your {role} link.")


def customer_name(request: Request) -> str:
    return signed_in(request, "customer")


def staff_name(request: Request) -> str:
    return signed_in(request, "staff")


Customer = Annotated[str, Depends(customer_name)]
Staff = Annotated[str, Depends(staff_name)]
Role = Literal["customer", "staff"]
OrderNumber = Annotated[int, Path(ge=0, lt=2**31)]


@app.middleware("http")
async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
    """Any site that a member of staff visits can post a form here. The browser says which did."""
    if urlsplit(request.headers.get("origin", str(request.url))).netloc != request.url.netloc:
        return page(request, "base", 403, notice="Only the desk's own pages may call it.")
    size = int(request.headers.get("content-length", 0))
    if size > LARGEST_BODY or "transfer-encoding" in request.headers:
        return page(request, "base", 413, notice="That is too long. Send a shorter message.")
    response = await go_on(request)
    response.headers["Content-Security-Policy"] = "default-src 'self'; frame-ancestors 'none'"
    response.headers["Cache-Control"] = "no-store"
    return response


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> Response:
    return page(request, "base", error.status_code, notice=error.detail)


@app.exception_handler(RequestValidationError)
def malformed(request: Request, error: RequestValidationError) -> Response:
    return page(request, "base", 400, notice="That is not an address or a form of this desk.")


@app.exception_handler(OperationalError)
def database_down(request: Request, error: OperationalError) -> Response:
    logging.error("The database failed: %s", error.orig)
    return page(request, "base", 503, notice="The desk is unavailable. Reload in a moment.")


@app.get("/sign-in/{role}/{token}")
def sign_in(request: Request, role: Role, token: str) -> Response:
    if not logins.name_of(token, role):
        raise HTTPException(401, "This link is wrong, or has expired. Start the desk for new ones.")
    response = RedirectResponse("/staff" if role == "staff" else "/", 303)
    secure = request.url.scheme == "https"
    response.set_cookie(role, token, logins.SECONDS, httponly=True, secure=secure)
    return response


@app.post("/sign-out/{role}")
def sign_out(request: Request, role: Role) -> Response:
    """The link stops working too, as the next person at this browser could find it."""
    logins.revoke(request.cookies.get(role, ""))
    response = page(request, "base", notice="You are signed out.")
    response.delete_cookie(role)
    return response


@app.get("/help")
def help_page(request: Request) -> Response:
    return page(request, "help", sections=help_pages.sections())


@app.get("/")
def new_conversation(customer: Customer) -> Response:
    """The conversation is in the address, so each tab has its own."""
    return RedirectResponse(f"/chat/{uuid4()}", 303)


@app.get("/chat/{conversation}")
def show_chat(request: Request, customer: Customer, conversation: UUID) -> Response:
    return page(request, "chat", **chat_of(customer, conversation))


@app.post("/chat/{conversation}")
def send(
    request: Request,
    customer: Customer,
    conversation: UUID,
    number: Annotated[int, Form()],
    text: Annotated[str, Form()] = "",
) -> Response:
    try:
        turn = turns.begin(customer, str(conversation), number, text)
    except turns.RefusedError as error:
        chat = chat_of(customer, conversation)
        return page(request, "chat", 409, notice=str(error), draft=mask_cards(text), **chat)
    if turn:  # it goes on if the customer reloads, or leaves
        Thread(target=turns.answer, args=(app.state.agent, turn), name="turn", daemon=True).start()
    return RedirectResponse(f"/chat/{conversation}", 303)


@app.post("/chat/{conversation}/stop")
def stop(customer: Customer, conversation: UUID) -> Response:
    turns.stop(customer, str(conversation))
    return RedirectResponse(f"/chat/{conversation}", 303)


def chat_of(customer: str, conversation: UUID) -> dict[str, Any]:
    return {
        "name": customer,
        "role": "customer",
        "conversation": str(conversation),
        "turns": turns.history(customer, str(conversation)),
        "earlier": turns.conversations_of(customer),
        "refunds": shop.refunds_of(customer).values(),
    }


@app.get("/staff")
def show_refunds(request: Request, staff: Staff) -> Response:
    to_do = shop.refunds_in("waiting", "approved")[::-1]
    return staff_page(request, staff, to_do + shop.refunds_in("paid", "refused", limit=20))


@app.get("/staff/{order}")
def show_refund(request: Request, staff: Staff, order: OrderNumber) -> Response:
    if not (refund := shop.refund_for(order)):
        raise HTTPException(404, f"Nobody has asked for a refund of order {order}.")
    return staff_page(request, staff, [refund])


@app.post("/staff/{order}")
def decide(
    staff: Staff,
    order: OrderNumber,
    action: Annotated[Literal["approve", "refuse"], Form()],
    why: Annotated[str, Form()] = "",
) -> Response:
    """The form names no amount. What is paid is what was stored."""
    if action == "approve":
        shop.approve(order, staff)
    else:
        shop.refuse(order, staff, mask_cards(printable(why)).strip())
    # To this refund alone. In the list, a second click would land on the next refund's button.
    return RedirectResponse(f"/staff/{order}", 303)


def staff_page(request: Request, staff: str, refunds: list[Refund]) -> Response:
    talks = [(each, turns.history(each.order.customer, each.conversation)) for each in refunds]
    to_do = len(shop.refunds_in("waiting", "approved"))
    return page(request, "staff", name=staff, role="staff", talks=talks, to_do=to_do)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {port}: {error}. Choose another with --port.")
    app.state.agent = settings.start()
    shop.pay_approved_refunds()  # any that a killed worker left
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for name, role in SAMPLE_ACCOUNTS.items():
        print(f"{name:<11} {url}/sign-in/{role}/{logins.new_token(name, role)}", flush=True)
    config = uvicorn.Config(app, log_level="warning")  # a log of requests would hold the tokens
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
