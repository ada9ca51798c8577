"""Runs a script in a process of its own, forked from one that has already imported the SDKs.

Importing them takes seconds, and was most of the suite's time. Nothing of ours is imported ahead,
so each run starts from its own settings. Where there is no fork, each run imports them itself.
"""

from functools import cache
import multiprocessing
import os
from pathlib import Path
import runpy
import sys
from tempfile import TemporaryDirectory
from unittest.mock import patch

_CAN_FORK = sys.platform == "linux"
_processes = multiprocessing.get_context("forkserver" if _CAN_FORK else "spawn")


@cache
def _start_the_warm_process():
    from multiprocessing import forkserver

    _processes.set_forkserver_preload(["warm_imports"])
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
        forkserver.ensure_running()


def run(command, stdin, environment, folder, timeout):
    """Returns the exit status, standard output and standard error."""
    if _CAN_FORK:
        _start_the_warm_process()
    with TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("in", "out", "err")]
        for file, content in zip(files, (stdin, b"", b""), strict=True):
            file.write_bytes(content)
        process = _processes.Process(target=_main, args=(command, environment, folder, files))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutError(files[2].read_text())
        return process.exitcode, files[1].read_bytes(), files[2].read_bytes()


def _main(command, environment, folder, files):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    encoding = environment.get("PYTHONIOENCODING", "utf-8")
    for number, (name, file) in enumerate(zip(("stdin", "stdout", "stderr"), files, strict=True)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        stream = open(number, "w" if number else "r", 1, encoding, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
    sys.argv = command
    sys.path.insert(0, str(Path(command[0]).parent))
    runpy.run_path(command[0], run_name="__main__")
