"""The same agent in a terminal, and for `lessons test`: uv run chat.py

You are customer-1, and also the staff. Each start has a new copy of the sample shop, which is
thrown away at the end, so nothing said here reaches the real database.
"""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from agno.agent import Agent

import settings
import shop
import turns

CUSTOMER = "customer-1"


def say(agent: Agent, conversation: str, line: str) -> bool:
    """Run one turn, and print it. Returns whether it worked."""
    number = len(turns.history(CUSTOMER, conversation)) + 1
    try:
        turn = turns.begin(CUSTOMER, conversation, number, line)
    except turns.RefusedError as error:
        print(error, file=sys.stderr)
        return False
    assert turn  # nobody else is in this conversation
    turns.answer(agent, turn)
    print(turn.reply, flush=True)
    if turn.sources:
        print("Help pages read:", "; ".join(turn.sources), file=sys.stderr)
    if turn.problem:
        print(turn.problem, file=sys.stderr)
    return not turn.problem


def ask_the_staff() -> None:
    for refund in shop.refunds_in("waiting"):
        answer = input(f"Staff: refund {refund.order.price} for order {refund.number}? [y/N] ")
        decide = shop.approve if answer.strip().lower() in ("y", "yes") else shop.refuse
        decide(refund.number, "staff-1")
        print(shop.describe(shop.refunds_of(CUSTOMER)[refund.number]), file=sys.stderr)


def main() -> int:
    conversation, worked = str(uuid4()), True
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        agent = settings.start(scratch_file=Path(folder) / "desk.db")
        with suppress(EOFError, KeyboardInterrupt):
            while (line := input("You> " if sys.stdin.isatty() else "").strip()) != "/exit":
                if line and not say(agent, conversation, line):
                    worked = False
                if sys.stdin.isatty():  # a piped line is no answer to a question it never saw
                    ask_the_staff()
    return 0 if worked else 1


if __name__ == "__main__":
    sys.exit(main())
