"""Which model answers, and where the traces go. The values come from your shell, or from .env."""

from collections.abc import Sequence
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agent_lessons.kit.errors import UsageError
from dotenv import load_dotenv
import httpx2
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

PROJECT = "my-agent"  # in Phoenix, and at the start of each session's id
HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
PROVIDERS = {
    "openai": {"BASE_URL": "https://api.openai.com/v1", "MODEL_ID": "gpt-5.4-mini"},
    "anthropic": {"BASE_URL": "https://api.anthropic.com", "MODEL_ID": "claude-haiku-4-5"},
}

# The libraries read these as they load, so agent.py imports our own files first.
os.environ.update(
    AGNO_TELEMETRY="false",
    FASTMCP_CHECK_FOR_UPDATES="off",
    LITELLM_LOCAL_MODEL_COST_MAP="True",  # or it fetches a price list from the internet
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",  # and a list of headers
    LITELLM_MODE="PRODUCTION",  # or it loads a .env of its own choosing
    ANTHROPIC_OPEN_TELEMETRY="false",  # its own span would count every token twice
)


def load(api: str) -> None:
    """Read .env, and complete the variables that the SDKs read."""
    try:
        load_dotenv(HERE / ".env", encoding="utf-8-sig")
    except UnicodeError:
        raise UsageError(".env is not in UTF-8. Save it again as UTF-8.") from None
    prefix = api.upper()
    url, key = os.getenv(f"{prefix}_BASE_URL"), os.getenv(f"{prefix}_API_KEY")
    if not (url or key):
        raise UsageError(f"No model is set. Put {prefix}_API_KEY in .env, or see README.md.")
    if url and not os.getenv(f"{prefix}_MODEL_ID"):
        raise UsageError(f"{prefix}_BASE_URL is set, so set {prefix}_MODEL_ID too, in .env.")
    for name, default in (PROVIDERS[api] | {"API_KEY": "none"}).items():  # an SDK demands a key
        os.environ[f"{prefix}_{name}"] = os.getenv(f"{prefix}_{name}") or default


def model_id(api: str = "openai") -> str:
    return os.environ[f"{api.upper()}_MODEL_ID"]


def client_limits() -> dict[str, Any]:
    return {"timeout": 900, "max_retries": 2}  # a model on a small CPU can take minutes


def model_settings() -> dict[str, Any]:
    """For Agno's OpenAILike."""
    server = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": os.environ["OPENAI_API_KEY"]}
    return {"id": model_id(), **server, **client_limits()}


def server_of(prefix: str) -> dict[str, str]:
    """For a model that does not chat, such as the one that makes vectors."""
    url, model = os.getenv(f"{prefix}_BASE_URL"), os.getenv(f"{prefix}_MODEL_ID")
    if not (url and model):
        raise UsageError(f"Put {prefix}_BASE_URL and {prefix}_MODEL_ID in .env.")
    return {"base_url": url, "api_key": os.getenv(f"{prefix}_API_KEY") or "none", "model": model}


def without_keys(text: str) -> str:
    """A server may quote your key in an error. A short one, such as "none", is only a word."""
    for name, value in os.environ.items():
        if name.endswith("_API_KEY") and len(value) >= 12:
            text = text.replace(value, "[hidden]")
    return text


def phoenix_url() -> str:
    url = os.getenv("PHOENIX_COLLECTOR_ENDPOINT") or "http://127.0.0.1:6006"
    return url.rstrip("/").removesuffix("/v1/traces")


class Exporter(OTLPSpanExporter):
    """Leaves out any span that holds a key."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        safe = [span for span in spans if (text := span.to_json()) == without_keys(text)]
        return super().export(safe)


def phoenix_answers() -> bool:
    try:
        httpx2.get(f"{phoenix_url()}/healthz")
    except httpx2.HTTPError:
        return False
    return True


def trace_to_phoenix() -> None:
    if key := os.getenv("PHOENIX_API_KEY"):
        os.environ["OTEL_EXPORTER_OTLP_HEADERS"] = f"authorization={quote(f'Bearer {key}')}"
    provider = TracerProvider(
        resource=Resource({"openinference.project.name": PROJECT}),
        span_limits=SpanLimits(max_span_attributes=100_000),  # the default, 128, loses a long chat
    )
    provider.add_span_processor(BatchSpanProcessor(Exporter(f"{phoenix_url()}/v1/traces")))
    trace.set_tracer_provider(provider)  # it sends what is left when the program ends
