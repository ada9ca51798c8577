"""What each release left in released/, and how to drive its lessons.

These stay apart from the tests of today's lessons, which change as those lessons do.
"""

import json
import threading

from harness import ROOT, call, said, until

FIRST, SECOND = "1d6ac2a", "69336eb"
FOLDERS = {FIRST: ROOT / "tests" / "released", SECOND: ROOT / "tests" / "released" / SECOND}


def lesson_of(release, number):
    [path] = FOLDERS[release].glob(f"{number}-*.py")
    return path


def lines_of(course, name):
    """Of a file that a tool writes."""
    file = course.home / "files" / name
    return file.read_text(encoding="utf-8").splitlines() if file.exists() else []


def plan_and_book(request):
    """A model for lesson 20, which does as the last result says."""
    last = said(request)[-1]
    if request["messages"][-1]["role"] != "tool":
        return call("write_plan", cities=["Porto", "Faro", "Braga"])
    return "Done." if "All are" in last else call("book_ticket", city=last.split()[-1].strip("."))


def stopped_at(course, server, lesson, request_number, how):
    """Send the signal while lesson 20 waits for the answer to that request."""
    is_gone = threading.Event()

    def respond(request):
        if len(server.requests) == request_number:
            is_gone.wait(60)
        return plan_and_book(request)

    server.respond = respond
    process = course.launch(lesson)
    process.stdin.write(b"Book them\n")
    process.stdin.flush()
    until(lambda: len(server.requests) == request_number)
    process.send_signal(how)
    process.communicate()
    is_gone.set()


def approve(served, run):
    """Lesson 22's second request."""
    tools = json.dumps([tool | {"confirmed": True} for tool in run["tools"]])
    fields = {key: run[key] for key in ("user_id", "session_id")}
    fields |= {"tools": tools, "stream": "false"}
    return served.http.post(f"{served.runs}/{run['run_id']}/continue", data=fields)
