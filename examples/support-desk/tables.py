"""What the desk stores. Agno adds tables of its own, for the history that the model is sent."""

import time
from datetime import date

from sqlalchemy import JSON, Double, Engine, ForeignKey, inspect
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, sessionmaker

Session = sessionmaker(expire_on_commit=False)  # settings.py connects it to a database

# To add a column, put it in its class and here, with its type and its value in the rows that exist.
ADDED_COLUMNS = [
    ("refunds", "requested_at", "FLOAT", "CASE WHEN state = 'waiting' THEN changed_at END"),
    ("refunds", "why_refused", "TEXT", "NULL"),
    ("turns", "said_at", "FLOAT", "alive_at"),
]


def migrate(engine: Engine) -> None:
    """Make the tables and columns that are missing. Workers that start together take turns."""
    lock = "BEGIN IMMEDIATE" if engine.name == "sqlite" else "SELECT pg_advisory_xact_lock(1)"
    with engine.begin() as database:
        database.exec_driver_sql(lock)
        Table.metadata.create_all(database)
        for table, column, kind, value in ADDED_COLUMNS:
            if column not in [each["name"] for each in inspect(database).get_columns(table)]:
                database.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {column} {kind}")
                database.exec_driver_sql(f"UPDATE {table} SET {column} = {value}")


class Table(DeclarativeBase):
    pass


class Order(Table):
    __tablename__ = "orders"
    number: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str] = mapped_column(index=True)
    item: Mapped[str]
    cents: Mapped[int]
    status: Mapped[str]
    delivered_on: Mapped[date | None]

    @property
    def price(self) -> str:
        return f"{self.cents / 100:.2f} EUR"


class Refund(Table):
    __tablename__ = "refunds"
    # The order is the key, so the database itself refuses a second refund for it.
    number: Mapped[int] = mapped_column(ForeignKey(Order.number), primary_key=True)
    order: Mapped[Order] = relationship(lazy="joined")
    reason: Mapped[str]
    conversation: Mapped[str]
    state: Mapped[str] = mapped_column(default="waiting")  # then refused, or approved and paid
    requested_at: Mapped[float | None] = mapped_column(Double, default=time.time)
    decided_by: Mapped[str | None]
    why_refused: Mapped[str | None]
    changed_at: Mapped[float] = mapped_column(Double, default=time.time, onupdate=time.time)


class Payout(Table):
    """The books of the pretend payment provider."""

    __tablename__ = "payouts"
    key: Mapped[str] = mapped_column(primary_key=True)
    cents: Mapped[int]


class Turn(Table):
    """A message and its reply, as the customer sees them."""

    __tablename__ = "turns"
    customer: Mapped[str] = mapped_column(primary_key=True)
    conversation: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    said: Mapped[str]
    said_at: Mapped[float] = mapped_column(Double, default=time.time)
    reply: Mapped[str] = mapped_column(default="")
    steps: Mapped[list[str]] = mapped_column(JSON, default=list)  # the tools that were called
    sources: Mapped[dict[str, str]] = mapped_column(JSON, default=dict)  # each title, and its link
    problem: Mapped[str] = mapped_column(default="")
    running: Mapped[bool] = mapped_column(default=True)
    alive_at: Mapped[float] = mapped_column(Double, default=time.time)


class Login(Table):
    __tablename__ = "logins"
    token_hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    expires_at: Mapped[float] = mapped_column(Double)
