"""The customer's page and the staff page: uv run app.py [--port N]"""

import argparse
import logging
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from uuid import UUID, uuid4

import uvicorn
from fastapi import Depends, FastAPI, Form, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi.templating import Jinja2Templates
from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markupsafe import Markup
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

import help_pages
import logins
import settings
import shop
import turns
from assistant import mask_cards

SAMPLE_ACCOUNTS = {"customer-1": "customer", "customer-2": "customer", "staff-1": "staff"}
LARGEST_BODY = 50_000  # bytes

app = FastAPI(openapi_url=None)
app.mount("/static", StaticFiles(directory=settings.HERE / "static"))
templates = Jinja2Templates(settings.HERE / "pages")  # it escapes every value


class Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """A link or a picture that a model writes could carry the conversation to a stranger."""
        return False


def markdown(text: str, sources: dict[str, str]) -> Markup:
    """A [citation] becomes a link only if the search really returned that source."""
    links = {normalizeReference(name): {"href": url, "title": ""} for name, url in sources.items()}
    return Markup(Markdown("js-default").disable("image").render(text, {"references": links}))


templates.env.globals.update(markdown=markdown, describe=shop.describe, longest=turns.LONGEST)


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


@app.middleware("http")
async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
    """Any site that a member of staff visits can post a form here. The browser says which did."""
    if urlsplit(request.headers.get("origin", str(request.url))).netloc != request.url.netloc:
        return PlainTextResponse("Only the desk's own pages may call it.", 403)
    size = int(request.headers.get("content-length", 0))
    if size > LARGEST_BODY or "transfer-encoding" in request.headers:
        return PlainTextResponse(f"Send at most {LARGEST_BODY} bytes, with a Content-Length.", 413)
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
def sign_in(request: Request, role: Literal["customer", "staff"], token: str) -> Response:
    if not logins.name_of(token, role):
        raise HTTPException(401, "This link is wrong, or has expired. Start the desk for new ones.")
    response = RedirectResponse("/staff" if role == "staff" else "/", 303)
    secure = request.url.scheme == "https"
    response.set_cookie(role, token, logins.SECONDS, httponly=True, secure=secure)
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
        threading.Thread(target=turns.answer, args=(app.state.agent, turn), daemon=True).start()
    return RedirectResponse(f"/chat/{conversation}", 303)


@app.post("/chat/{conversation}/stop")
def stop(customer: Customer, conversation: UUID) -> Response:
    turns.stop(customer, str(conversation))
    return RedirectResponse(f"/chat/{conversation}", 303)


def chat_of(customer: str, conversation: UUID) -> dict[str, Any]:
    return {
        "name": customer,
        "conversation": str(conversation),
        "turns": turns.history(customer, str(conversation)),
        "earlier": turns.conversations_of(customer),
        "refunds": shop.refunds_of(customer).values(),
    }


@app.get("/staff")
def show_refunds(request: Request, staff: Staff) -> Response:
    to_do = shop.refunds_in("waiting", "approved")[::-1]
    done = shop.refunds_in("paid", "refused", limit=20)
    talks = {each.number: turns.history(each.order.customer, each.conversation) for each in to_do}
    return page(request, "staff", name=staff, to_do=to_do, done=done, talks=talks)


@app.post("/staff/{order}")
def decide(
    staff: Staff,
    order: Annotated[int, Path(ge=0, lt=2**31)],
    action: Annotated[Literal["approve", "refuse", "pay"], Form()],
) -> Response:
    """The form names an order and no more. What is paid is what was stored."""
    if action != "pay" and not shop.decide(order, staff, approve=action == "approve"):
        raise HTTPException(409, f"Order {order} has no refund waiting. Nothing was changed.")
    shop.pay_approved_refunds()
    return RedirectResponse(f"/staff#refund-{order}", 303)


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
