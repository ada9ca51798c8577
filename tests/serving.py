"""What the tests of lesson 22 and of its page share."""

from contextlib import ExitStack
import threading

from agent_lessons.debugger.served import ServedLesson
from harness import call, path_of
import httpx2

BOOK = call("book_ticket", city="Porto")


def workers(course):
    """Yields a function that starts one. Afterwards, it checks that none printed a traceback."""
    log = course.folder / "served.log"
    with ExitStack() as stack:
        stderr = stack.enter_context(log.open("ab"))
        yield lambda port=0, file="22": stack.enter_context(
            ServedLesson(path_of(file), course.env, stderr, port)
        )
    assert "Traceback" not in log.read_text(encoding="utf-8")


def stop(served):
    """Returns its port."""
    served.process.terminate()
    served.process.wait(30)
    return httpx2.URL(served.url).port


def hold(server, reply):
    """The model's next reply waits for the event."""
    released = threading.Event()
    server.respond = lambda _: reply if released.wait(120) else "Never released."
    return released


def booked(served, user="ada"):
    return served.http.get("/chat/state", params={"user_id": user}).json()["booked"]
