"""Agno logs to standard output, in among the replies. A turn reports its errors itself."""

from collections.abc import Callable
import logging

import agno.utils.log  # noqa: F401  (sets up the handlers that are replaced here)


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        if logging.getLogger(record.name).level == logging.DEBUG:  # as with debug_mode=True
            self._show(f"{record.levelname} {record.getMessage()}")


def take_over_logs(show: Callable[[str], None]) -> None:
    for name in ("agno", "agno-team", "agno-workflow"):
        logging.getLogger(name).handlers = [_Handler(show)]
