"""Agno only logs an error of its database or of a hook, and then calls the run completed."""

from collections.abc import Callable
import logging
import sys
from typing import Literal

import agno.utils.log  # noqa: F401  (sets up the handlers that are replaced here)

Source = Literal["database", "hook", "run"]
# By the module of Agno's that caught the error. A tool's error is not here: the model is told.
SOURCES: dict[Source, tuple[str, ...]] = {
    "database": ("agno.db.", "agno.agent._storage", "agno.team._storage"),
    "hook": ("agno.agent._hooks", "agno.team._hooks"),
    "run": ("agno.agent.", "agno.team.", "agno.memory.", "agno.session."),
}


def listen(
    on_error: Callable[[Source, BaseException], object], debug: Callable[[str], object] = print
) -> None:
    """Hand over each such error. The log, which would be in among the replies, is not shown.

    An agent with debug_mode=True asks to see it, and then each line goes to `debug`.
    """

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if logging.getLogger(record.name).level == logging.DEBUG:
                debug(f"{record.levelname} {record.getMessage()}")
            error = sys.exception()
            if record.levelno < logging.WARNING or not (error and error.__traceback__):
                return
            catcher = error.__traceback__.tb_frame.f_globals["__name__"]
            for source, modules in SOURCES.items():
                if catcher.startswith(modules):
                    on_error(source, error)
                    return

    for name in ("agno", "agno-team", "agno-workflow"):
        logging.getLogger(name).handlers = [Handler()]
