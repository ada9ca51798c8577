"""Phoenix's process: the usual server, kept on loopback."""

from collections.abc import Callable
import gc
import os
import sys
from typing import Any

from agent_lessons.patches import patch


def _loopback_server(make_server: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """Phoenix opens its gRPC port on every interface, whatever PHOENIX_HOST says."""
    server = make_server(*args, **options)
    add_port = server.add_insecure_port
    server.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
    return server


def main() -> None:
    # Starting takes many seconds of CPU, just when the learner awaits a first reply, so give way a
    # little. Any more, or any lower priority on Windows, and a busy program would starve Phoenix.
    if sys.platform != "win32":
        os.nice(2)

    for name in [name for name, value in os.environ.items() if not value]:
        del os.environ[name]  # Phoenix takes a key that was blanked for one that is set

    patch("Phoenix listens on loopback", _loopback_server)

    from phoenix.server.main import main as serve

    gc.freeze()
    gc.set_threshold(700)  # Python's default, which this package raises for its imports
    sys.argv = ["phoenix", "serve"]
    serve()


if __name__ == "__main__":
    main()
