"""Imports the SDKs once, and then forks for each client. It ends when its input does."""

import atexit
from contextlib import suppress
import gc
from importlib import import_module
import marshal
import os
from pathlib import Path
import runpy
import select
import signal
import socket
import sys
import threading
import traceback

LIBRARIES = """
    agno.agent agno.team agno.workflow agno.db.sqlite agno.db.postgres agno.models.openai.like
    agno.tools.mcp mcp.server.mcpserver
    agno.db.migrations.manager anthropic anthropic.resources litellm openai.resources
    openinference.instrumentation.agno openinference.instrumentation.anthropic
    openinference.instrumentation.litellm openinference.instrumentation.openai
    opentelemetry.exporter.otlp.proto.common.trace_encoder opentelemetry.sdk.trace
    fastapi numpy uvicorn filelock prompt_toolkit psutil rich.progress rich.table
"""


def warm_up():
    gc.disable()
    import_module("agent_lessons")  # sets the switches that the libraries read as they load
    del sys.modules["agent_lessons"]
    for name in [*LIBRARIES.split(), *sys.argv[2:]]:
        import_module(name)
    gc.freeze()
    gc.enable()


def become(link):
    """Take the client's place, and return the file to run."""
    os.setsid()
    for number, handle in enumerate(socket.recv_fds(link, 1, 3)[1]):
        os.dup2(handle, number)
        os.close(handle)
    sys.argv, environment, folder = marshal.load(link.makefile("rb"))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    encoding = environment.get("PYTHONIOENCODING", "utf-8")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = open(number, "w" if number else "r", 1, encoding, closefd=False)  # noqa: SIM115
        vars(sys).update({name: stream, f"__{name}__": stream})
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    link.sendall(b"%d\n" % os.getpid())
    return sys.argv[0]


def die_with(link):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(ConnectionError):  # a client that is killed before it has read our pid
        link.recv(1)
    os.killpg(0, signal.SIGKILL)


def run(link):
    file, status = become(link), 0
    threading.Thread(target=die_with, args=[link], daemon=True).start()
    try:
        runpy.run_path(file, run_name="__main__")
    except SystemExit as leaving:
        status = leaving.code or 0
        if not isinstance(status, int):
            status = print(status, file=sys.stderr) or 1
    except BaseException:
        status = traceback.print_exc() or 1
    try:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
    finally:
        link.sendall(b"%d\n" % status)
        os._exit(0)


warm_up()
sys.executable = sys.argv[1]  # so that a lesson which compare or check starts is forked too
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
listener = socket.create_server(f"{sys.argv[1]}.socket", family=socket.AF_UNIX)
print("ready", flush=True)
while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
    with listener.accept()[0] as client:
        if not os.fork():
            listener.close()
            run(client)
os._exit(0)
