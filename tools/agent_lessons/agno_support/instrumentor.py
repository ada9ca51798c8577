"""Workarounds for OpenInference's instrumentor of Agno."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
import threading
from typing import Any

from agent_lessons.patches import patch
import wrapt

_leaving_models_out = threading.Event()


def install(only_imported_models: bool) -> None:
    patch("the instrumentor needs a name for each part of a workflow", _with_a_name)
    if only_imported_models:
        patch("the instrumentor traces only some model classes", _imported_models)


@contextmanager
def without_models() -> Iterator[None]:
    """For `watch`, which makes its LLM spans from what was sent."""
    install(only_imported_models=True)
    _leaving_models_out.set()
    try:
        yield
    finally:
        _leaving_models_out.clear()


def _imported_models(*_: Any) -> list[type]:
    """It would import every provider's SDK to find the model classes, for seconds."""
    from agno.models.base import Model

    found: list[Any] = [] if _leaving_models_out.is_set() else list(Model.__subclasses__())
    for model in found:
        found += [subclass for subclass in model.__subclasses__() if subclass not in found]
    # Subclasses first, or a method that they inherit would be wrapped twice.
    return sorted(found, key=lambda model: -len(model.__mro__))


class _Named(wrapt.ObjectProxy[Any]):
    @property
    def name(self) -> str:
        return self.__wrapped__.name or type(self.__wrapped__).__name__


def _with_a_name(trace: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """It crashes on a name that is None. To give one would change what the next step is sent."""
    method, part, *rest = args
    return trace(method, _Named(part), *rest, **options)
