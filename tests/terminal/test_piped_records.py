"""Lesson 07 as a filter in a pipeline."""

import json
import signal
import threading

from harness import booking, posix_only, said, until


def test_bye_is_data_and_each_record_is_printed_while_the_pipe_is_open(course, server):
    server.respond = lambda request: booking(said(request)[-1])
    process = course.launch("07")
    for line in ("Porto", "Bye", "Faro"):
        process.stdin.write(f"{line}\n".encode())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["city"] == line
    process.communicate(timeout=60)
    assert process.returncode == 0


@posix_only
def test_ctrl_c_sends_no_more_lines(course, server):
    released = threading.Event()
    server.respond = lambda _: booking() * released.wait(60)
    process = course.launch("07")
    process.stdin.write(b"line\n" * 400)
    process.stdin.flush()
    until(lambda: len(server.requests) == 4)
    process.send_signal(signal.SIGINT)
    threading.Timer(0.5, released.set).start()
    assert process.wait(60) == 130
    assert len(server.requests) < 20


@posix_only
def test_a_reader_that_has_left_stops_it(course, server):
    server.respond = lambda _: booking()
    process = course.launch("07")
    process.stdout.close()
    assert b"Traceback" not in process.communicate(b"line\n" * 400, 60)[1]
    assert (process.returncode, len(server.requests) < 100) == (1, True)
