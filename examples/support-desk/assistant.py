"""The agent: its instructions, its tools, and the check on its reply."""

import json
import re

from agno.agent import Agent
from agno.db.base import BaseDb
from agno.exceptions import OutputCheckError
from agno.models.openai.like import OpenAILike
from agno.models.response import ModelResponse
from agno.run import RunContext
from agno.run.agent import RunOutput
from openai.types.chat import ChatCompletionChunk

import help_pages
import shop
from tables import Order

INSTRUCTIONS = """You are the support assistant of an online kitchenware shop, talking to a \
customer who is signed in. Use the tools for the shop's policies and for the customer's orders, \
and never guess either. When you use a help page, cite its source in square brackets. If the \
tools do not have the answer, say so. When the customer wants a refund, request it with the tool. \
Staff then decide, so do not promise the outcome. Keep your replies short."""
# The same words for someone else's order and for none, so that nobody can probe for numbers.
NO_SUCH_ORDER = "This customer has no order with that number."


def printable(text: str) -> str:
    """Control characters can drive a terminal, and PostgreSQL refuses some."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)


def search_help(query: str) -> str:
    """Search the help pages. Use it for any question about the shop's policies or products, such
    as delivery, returns, payment, the warranty or care.

    Args:
        query: A few keywords, in English.
    """
    found = [{"source": each.title, "text": each.text} for each in help_pages.search(query)]
    return json.dumps(found, ensure_ascii=False)


# Agno fills in run_context, and hides it from the model. So the model cannot name a customer.
def list_orders(run_context: RunContext) -> str:
    """List the customer's orders. Use it when they ask about an order and give no number."""
    orders = shop.orders_of(str(run_context.user_id))
    return "\n".join(map(summary, orders.values())) or "This customer has no orders."


def look_up_order(order: int, run_context: RunContext) -> str:
    """Get the item, price and delivery status of one of the customer's orders.

    Args:
        order: The order's number.
    """
    found = shop.orders_of(str(run_context.user_id)).get(order)
    return summary(found) if found else NO_SUCH_ORDER


def request_refund(order: int, reason: str, run_context: RunContext) -> str:
    """Ask the staff to refund an order in full. Use it only when the customer asks for a refund.

    Args:
        order: The order's number.
        reason: Why the customer wants it, or "not given".
    """
    found = shop.orders_of(str(run_context.user_id)).get(order)
    if not found:
        return NO_SUCH_ORDER
    conversation = run_context.session_id.rpartition("/")[2]
    return shop.request_refund(found, printable(reason), conversation)


def summary(order: Order) -> str:
    when = f" on {order.delivered_on}" if order.delivered_on else ""
    return f"Order {order.number}: {order.item}, {order.price}, {order.status}{when}."


def instructions(run_context: RunContext) -> str:
    """Staff decide between turns, and Agno leaves a failed turn out of the history, even one that
    requested a refund. So each turn is told where the refunds stand, from the database.
    """
    refunds = shop.refunds_of(str(run_context.user_id)).values()
    if not refunds:
        return INSTRUCTIONS
    states = "\n".join(map(shop.describe, refunds))
    return f"{INSTRUCTIONS}\n\nThis customer's refunds, as they stand now:\n{states}"


class Model(OpenAILike):
    """Any server that speaks OpenAI's API. Agno drops the reason why a reply ended: keep it."""

    def _parse_provider_response_delta(self, response_delta: ChatCompletionChunk) -> ModelResponse:
        parsed = super()._parse_provider_response_delta(response_delta)
        if response_delta.choices and (reason := response_delta.choices[0].finish_reason):
            parsed.provider_data = (parsed.provider_data or {}) | {"finish_reason": reason}
        return parsed


def check_reply(run_output: RunOutput) -> None:
    """Agno would call this run completed, and send half a reply back to the model as history."""
    reply = (run_output.messages or [])[-1]
    if (reply.provider_data or {}).get("finish_reason") in ("length", "content_filter"):
        raise OutputCheckError("This reply was cut off. Please ask again.")


def make_agent(model: Model, db: BaseDb) -> Agent:
    return Agent(
        name="Support",
        model=model,
        instructions=instructions,
        tools=[search_help, list_orders, look_up_order, request_refund],
        post_hooks=[check_reply],
        db=db,
        add_history_to_context=True,
        num_history_runs=6,
        resolve_in_context=False,  # or Agno rewrites {user_id} and $$ in the customer's words
        telemetry=False,
    )
