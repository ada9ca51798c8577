"""Hands its arguments, streams and signals to a fork of the server, and exits as that does."""

import marshal
import os
import signal
import socket
import sys

arguments = sys.argv[1:]
if arguments[0] == "-P" and arguments[1].endswith(".py"):
    arguments = arguments[1:]
if not arguments[0].endswith(".py"):
    os.execv(sys.executable, [sys.executable, *arguments])

link = socket.socket(socket.AF_UNIX)
link.connect(f"{sys.argv[0]}.socket")
socket.send_fds(link, [b"."], [0, 1, 2])
link.sendall(marshal.dumps((arguments, dict(os.environ), os.getcwd())))  # noqa: PTH109
answers = link.makefile()
fork = int(answers.readline())
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: os.kill(fork, number))
os._exit(int(answers.readline() or 137))
