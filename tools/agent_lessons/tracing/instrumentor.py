"""OpenInference's instrumentor of Agno imports every provider's SDK to find the model classes."""

from collections.abc import Iterator
from contextlib import contextmanager
import threading
from typing import Any

from agent_lessons.patches import patch

_leaving_models_out = threading.Event()


def install() -> None:
    """That takes seconds, so it is given only the classes that the lesson has imported."""
    patch("the instrumentor traces only some model classes", _imported_models)


@contextmanager
def without_models() -> Iterator[None]:
    """For `watch`, which makes its LLM spans from what was sent."""
    install()
    _leaving_models_out.set()
    try:
        yield
    finally:
        _leaving_models_out.clear()


def _imported_models(*_: Any) -> list[type]:
    from agno.models.base import Model

    found: list[Any] = [] if _leaving_models_out.is_set() else list(Model.__subclasses__())
    for model in found:
        found += [subclass for subclass in model.__subclasses__() if subclass not in found]
    # Subclasses first, or a method that they inherit would be wrapped twice.
    return sorted(found, key=lambda model: -len(model.__mro__))
