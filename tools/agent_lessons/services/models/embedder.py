"""Finds the server of vectors: the one in LESSONS_EMBEDDING_URL, or else a small local model."""

from agent_lessons.services.models.local_model import ensure_running
from agent_lessons.services.models.model_files import embedding_model
from agent_lessons.settings import Endpoint, Settings


def connect_embedder(settings: Settings) -> Endpoint:
    """The local server leaves when it is idle, and this starts it again."""
    return settings.embedder or ensure_running(settings, embedding_model(settings))
