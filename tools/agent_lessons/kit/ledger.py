"""Who holds which tickets: a record of effects, beside Agno's tables, and safe to write twice.

A turn can fail, or be killed, just after its tool has run. Agno then leaves the turn out of the
history, and the model will ask again. So a booking says how things should end up ("2 tickets to
Porto"), and not what to add ("one more"). The second time, there is nothing left to do.
"""

from contextlib import suppress
from typing import Any

from sqlalchemy import text
from sqlalchemy.exc import IntegrityError, ProgrammingError

MOST_TICKETS = 20  # for one user, to one city
CREATE = """CREATE TABLE IF NOT EXISTS {table} (
    shop TEXT, user_id TEXT, city TEXT, tickets INTEGER NOT NULL,
    PRIMARY KEY (shop, user_id, city))"""
# One statement looks and writes, so two workers cannot both find that a ticket is missing.
HOLD = """INSERT INTO {table} AS held VALUES (:shop, :user, :city, :tickets)
    ON CONFLICT (shop, user_id, city) DO UPDATE SET tickets = :tickets
    WHERE held.tickets < :tickets"""
HELD = "SELECT city, tickets FROM {table} WHERE shop = :shop AND user_id = :user ORDER BY city"


class Ledger:
    def __init__(self, db: Any, shop: str) -> None:
        """`db` is Agno's SqliteDb or PostgresDb. Each `shop` has bookings of its own."""
        self.engine, self.shop = db.db_engine, shop
        schema = getattr(db, "db_schema", None)
        self.table = f'"{schema}".ticket_ledger' if schema else "ticket_ledger"
        # PostgreSQL raises one of these if another worker makes the same thing at the same moment.
        with suppress(IntegrityError, ProgrammingError), self.engine.begin() as connection:
            if schema and not self.engine.dialect.has_schema(connection, schema):
                connection.execute(text(f'CREATE SCHEMA "{schema}"'))
            connection.execute(text(CREATE.format(table=self.table)))

    def hold(self, user: str, city: str, tickets: int) -> bool:
        """See that the user holds at least that many. Returns whether any had to be booked."""
        if not 1 <= tickets <= MOST_TICKETS:
            raise ValueError(f"The number of tickets must be from 1 to {MOST_TICKETS}.")
        row = {"shop": self.shop, "user": user, "city": city.title(), "tickets": tickets}
        with self.engine.begin() as connection:
            return bool(connection.execute(text(HOLD.format(table=self.table)), row).rowcount)

    def held(self, user: str) -> dict[str, int]:
        whose = {"shop": self.shop, "user": user}
        with self.engine.connect() as connection:
            return dict(connection.execute(text(HELD.format(table=self.table)), whose).all())

    def summary(self, user: str) -> str:
        """For the model's instructions. Blank if the user has booked nothing."""
        bookings = [f"{tickets} to {city}" for city, tickets in self.held(user).items()]
        return f"Tickets that are already booked: {', '.join(bookings)}." if bookings else ""
