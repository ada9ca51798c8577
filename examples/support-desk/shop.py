"""Orders and refunds. The rules are here, in code, where no message can talk its way past them."""

import logging
from contextlib import suppress
from datetime import date, timedelta

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from tables import Order, Payout, Refund, Session

REFUND_DAYS = 30
STATES = {
    "waiting": "waiting for a member of staff to decide",
    "refused": "refused by a member of staff",
    "approved": "approved, and the payment is not confirmed yet",
    "paid": "approved and paid",
}
SAMPLE_ORDERS = [  # the last column is the days since delivery
    (1001, "customer-1", "Cast-iron pan", 4800, "delivered", 90),
    (1002, "customer-1", "Chef's knife", 6250, "shipped", None),
    (1003, "customer-1", "Linen apron", 1900, "being packed", None),
    (1004, "customer-1", "Glass teapot", 3400, "delivered", 5),
    (1005, "customer-1", "Pepper mill", 2190, "delivered", 12),
    (2001, "customer-2", "Espresso maker", 8900, "delivered", 3),
    (2002, "customer-2", "Bread tin", 1450, "shipped", None),
]


def add_sample_orders() -> None:
    with suppress(IntegrityError), Session.begin() as session:  # another worker may be first
        if session.scalar(select(Order).limit(1)):
            return
        for number, customer, item, cents, status, days in SAMPLE_ORDERS:
            order = Order(number=number, customer=customer, item=item, cents=cents, status=status)
            if days is not None:
                order.delivered_on = date.today() - timedelta(days)
            session.add(order)


def orders_of(customer: str) -> dict[int, Order]:
    with Session() as session:
        query = select(Order).filter_by(customer=customer).order_by(Order.number)
        return {order.number: order for order in session.scalars(query)}


def refunds_of(customer: str) -> dict[int, Refund]:
    with Session() as session:
        query = select(Refund).join(Order).filter_by(customer=customer).order_by(Refund.number)
        return {refund.number: refund for refund in session.scalars(query)}


def refund_for(order: int) -> Refund | None:
    with Session() as session:
        return session.get(Refund, order)


def refunds_in(*states: str, limit: int | None = None) -> list[Refund]:
    """Every customer's, the latest first."""
    with Session() as session:
        query = select(Refund).where(Refund.state.in_(states)).order_by(Refund.changed_at.desc())
        return list(session.scalars(query.limit(limit)))


def describe(refund: Refund) -> str:
    words = (
        f"The refund of {refund.order.price} for order {refund.number} is {STATES[refund.state]}."
    )
    return f"{words} The reason: {refund.why_refused}" if refund.why_refused else words


def request_refund(order: Order, reason: str, conversation: str) -> str:
    """Moves no money, and is safe to repeat. Returns what came of it."""
    if order.delivered_on is None:
        return f"Not requested: order {order.number} has not been delivered yet."
    if (date.today() - order.delivered_on).days > REFUND_DAYS:
        return f"Not requested: order {order.number} was delivered over {REFUND_DAYS} days ago."
    with suppress(IntegrityError), Session.begin() as session:  # it may have been requested before
        session.add(Refund(number=order.number, reason=reason, conversation=conversation))
    return describe(refunds_of(order.customer)[order.number])


def approve(order: int, staff: str) -> None:
    decide(order, state="approved", decided_by=staff)
    pay_approved_refunds()


def refuse(order: int, staff: str, why: str = "") -> None:
    decide(order, state="refused", decided_by=staff, why_refused=why)


def decide(order: int, **decision: str) -> None:
    """The check and the change are one statement, so of any number of decisions, one counts."""
    with Session.begin() as session:
        session.execute(update(Refund).filter_by(number=order, state="waiting").values(decision))


def pay_approved_refunds() -> None:
    """Safe at any time, in any number of workers.

    A worker can die after the money has moved, and before it has written "paid". The next one then
    pays again, with the same key, and the provider moves nothing.
    """
    for refund in refunds_in("approved"):
        try:
            pay(f"refund-{refund.number}", refund.order.cents)
        except Exception as error:  # it stays approved, and the staff page offers to try again
            logging.error("The refund for order %s was not paid: %s", refund.number, error)
            continue
        with Session.begin() as session:
            approved = update(Refund).filter_by(number=refund.number, state="approved")
            session.execute(approved.values(state="paid"))


def pay(key: str, cents: int) -> None:
    """Stands in for your payment provider. Send it `key` as the request's idempotency key."""
    with suppress(IntegrityError), Session.begin() as session:
        session.add(Payout(key=key, cents=cents))
