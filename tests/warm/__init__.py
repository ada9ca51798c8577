"""A stand-in for `python FILE`, which forks a process that has already imported the SDKs.

Importing them takes seconds, and was most of the suite's time. Nothing of ours is imported ahead,
so each run starts from its own settings. Away from Linux, it is the real Python.
"""

import atexit
from functools import cache
from pathlib import Path
import shutil
import subprocess
import sys
import tempfile
import threading

_HERE = Path(__file__).parent
_starting = threading.Lock()


def python(*more):
    """`more` are slow modules that few tests need. They get a server of their own."""
    with _starting:
        return _python(*more) if sys.platform == "linux" else sys.executable


@cache
def _python(*more):
    folder = Path(tempfile.mkdtemp())
    program = folder / "python"
    program.write_text(f"#!{sys.executable} -IS\n{(_HERE / 'client.py').read_text()}")
    program.chmod(0o700)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-P", _HERE / "server.py", program, *more]
    server = subprocess.Popen(command, **pipes)
    assert server.stdout.readline() == b"ready\n"
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    return str(program)
