"""Reads .env, and connects to the model, the database and Phoenix."""

import logging
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

from agent_lessons import dialects
from agno.agent import Agent
from agno.db.postgres import PostgresDb
from agno.db.sqlite import SqliteDb
from dotenv import load_dotenv
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

import help_pages
import shop
from assistant import Model, make_agent
from tables import Session, migrate

HERE = Path(__file__).resolve().parent


def start(scratch_file: Path | None = None) -> Agent:
    """With a scratch file, the real database is left alone."""
    try:
        load_dotenv(HERE / ".env", encoding="utf-8-sig")
    except (OSError, ValueError):  # PowerShell 5 writes UTF-16
        sys.exit(f"Cannot read {HERE / '.env'}. Write it in an editor, and save it as UTF-8.")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    # Agno would log each failure three times, among the replies. turns.py logs it once.
    logging.getLogger("agno").handlers = [logging.NullHandler()]
    help_pages.sections()  # so that a page that cannot be read is named now
    model = make_model()
    if scratch_file:
        db = open_database(scratch_file)
    else:
        db = open_database(os.getenv("DESK_DATABASE_URL") or HERE / "desk.db")
    if endpoint := os.getenv("PHOENIX_COLLECTOR_ENDPOINT"):
        trace_to_phoenix(endpoint)
    return make_agent(model, db)


def make_model() -> Model:
    if not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
        sys.exit("No model is set. Copy .env.example to .env, and fill it in. See README.md.")
    url = os.getenv("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    on_this_machine = urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    # A small CPU can need minutes to read a conversation.
    timeout = os.getenv("DESK_MODEL_TIMEOUT") or ("300" if on_this_machine else "50")
    if not timeout.isdecimal() or int(timeout) == 0:
        sys.exit("DESK_MODEL_TIMEOUT must be a whole number of seconds, such as 50.")
    dialects.install()  # providers differ in what a request must have, and must not
    return Model(
        id=os.getenv("OPENAI_MODEL_ID") or "gpt-5.4-mini",
        base_url=url,
        api_key=os.getenv("OPENAI_API_KEY") or "none",
        timeout=int(timeout),
    )


def open_database(place: Path | str) -> SqliteDb | PostgresDb:
    """A path is a SQLite file, and a string is a PostgreSQL URL."""
    try:
        db: SqliteDb | PostgresDb
        if isinstance(place, Path):
            db = SqliteDb(db_file=str(place))
        else:
            db = PostgresDb(db_url=place.replace("postgres://", "postgresql://", 1))
        migrate(db.db_engine)
    except DBAPIError as error:
        sys.exit(f"Cannot open the database. Check DESK_DATABASE_URL, or desk.db.\n{error.orig}")
    except (SQLAlchemyError, ValueError, ImportError):  # their words could hold the password
        sys.exit("DESK_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME.")
    Session.configure(bind=db.db_engine)
    shop.add_sample_orders()
    return db


def trace_to_phoenix(endpoint: str) -> None:
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    headers = {"authorization": f"Bearer {key}"} if (key := os.getenv("PHOENIX_API_KEY")) else {}
    project = os.getenv("PHOENIX_PROJECT_NAME") or "support-desk"
    provider = TracerProvider(
        resource=Resource({"openinference.project.name": project}),
        span_limits=SpanLimits(max_span_attributes=10_000),  # at 128, a long chat loses messages
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, headers=headers)))
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # if installed, it would fetch a price list
    AgnoInstrumentor().instrument(tracer_provider=provider)
