"""Scores passages against a query, on any server that has Cohere's or Jina's rerank route."""

import httpx2
from openinference.instrumentation import Document, OITracer, TraceConfig, get_reranker_attributes
from opentelemetry import trace

from ..errors import LessonError
from .embedder import Server
from .search import source_of

tracer = OITracer(trace.get_tracer(__name__), TraceConfig())


def rerank(server: Server, query: str, passages: list[str]) -> dict[str, float]:
    """Each passage with its score, from 0 to 1, and the best first."""
    if not passages:
        return {}
    with tracer.start_as_current_span("rerank", openinference_span_kind="reranker") as span:
        scores = _scores(server, query, passages)
        before = [Document(id=source_of(text), content=text) for text in passages]
        after = [Document(id=source_of(text), content=text, score=scores[text]) for text in scores]
        span.set_input(query)
        span.set_attributes(
            get_reranker_attributes(query=query, input_documents=before, output_documents=after)
        )
        span.set_status(trace.StatusCode.OK)
    return scores


def _scores(server: Server, query: str, passages: list[str]) -> dict[str, float]:
    settings = server()
    try:
        response = httpx2.post(
            f"{settings['base_url']}/rerank",
            json={"model": settings["model"], "query": query, "documents": passages},
            headers={"Authorization": f"Bearer {settings['api_key']}"},
            timeout=120,
        )
        results = response.raise_for_status().json()["results"]
        results.sort(key=lambda result: -result["relevance_score"])
        return {passages[result["index"]]: result["relevance_score"] for result in results}
    except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise LessonError(f"The reranking model failed ({reason}). Check its server.") from None
