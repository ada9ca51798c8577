"""Phoenix's process: the usual server, kept on loopback and out of the model's way."""

from contextlib import suppress
import gc
import os
from pathlib import Path
import sys
from typing import Any

import psutil


def main() -> None:
    # Starting takes many seconds of CPU, just when the learner awaits a first reply.
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))
    if sys.platform == "linux" and os.getsid(0) == os.getpid():
        with suppress(OSError):  # Linux shares the CPU between sessions first, by their own nice
            Path("/proc/self/autogroup").write_text("19")
        with suppress(OSError):  # so that a model's thread that wakes need not wait its turn
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))

    import grpc.aio

    make_server = grpc.aio.server

    def make_loopback_server(*args: Any, **kwargs: Any) -> Any:
        """Phoenix opens its gRPC port on every interface, whatever PHOENIX_HOST says."""
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
        return server

    grpc.aio.server = make_loopback_server

    from phoenix.server.main import main as serve

    gc.freeze()
    gc.set_threshold(700)  # Python's default, which this package raises for its imports
    sys.argv = ["phoenix", "serve"]
    serve()


if __name__ == "__main__":
    main()
