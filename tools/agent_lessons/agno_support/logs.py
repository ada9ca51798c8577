"""Agno logs to standard output, in among the replies. The chat reports errors itself."""

import logging

from agent_lessons.turns.attempt import current_attempt
import agno.utils.log  # noqa: F401  (sets up the handlers that are replaced here)


class _FailedHooks(logging.Handler):
    """When a hook raises, Agno logs it and calls the run completed."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error and "-hook #" in record.getMessage():
            current_attempt().fail(error)


def silence_agno() -> None:
    for name in ("agno", "agno-team", "agno-workflow"):
        logging.getLogger(name).handlers = [_FailedHooks()]
