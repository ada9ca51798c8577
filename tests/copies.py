"""Lessons as `lessons new` writes them, run where the course cannot be imported."""

from contextlib import redirect_stdout
import io

from agent_lessons.projects.new import new
from sqlalchemy import create_engine, text

# The instrumentor would import every provider's SDK that is installed, and the course has many.
_APART = """
import pathlib, runpy, sys
import openinference.instrumentation.agno as tracing
from agno.models.openai.like import OpenAILike
sys.modules["agent_lessons"] = None
tracing.find_model_subclasses = lambda: [OpenAILike]
"""
_RUN = 'runpy.run_path(str(pathlib.Path(__file__).with_name("agent.py")), run_name="__main__")'
# A person who says yes to everything, and types the lines of standard input.
APPROVING = """
import builtins, io
class Keyboard(io.StringIO):
    isatty = lambda self: True
sys.stdin = Keyboard(sys.stdin.read())
builtins.input = lambda prompt="", read=input: "y" if "[y/N]" in prompt else read("")
"""


def copy_of(course, number, first="", then=_RUN):
    """Write the project. Returns a script in it, which runs the code `first`, and then agent.py."""
    with redirect_stdout(io.StringIO()):
        new(course.folder / "my-copy", lesson=number)
    course.env.update(
        LOGNAME="ada",
        DATABASE_URL=course.env.get("LESSONS_DATABASE_URL", ""),
        EMBEDDING_BASE_URL=course.env["LESSONS_EMBEDDING_URL"],
        EMBEDDING_MODEL_ID=course.env["LESSONS_EMBEDDING_MODEL_ID"],
        RERANK_BASE_URL=course.env["LESSONS_RERANK_URL"],
        RERANK_MODEL_ID=course.env["LESSONS_RERANK_MODEL_ID"],
    )
    return course.write("my-copy/apart.py", "\n".join([_APART, first, then]))


def bookings_of(course, copy, user="ada"):
    url = course.env["DATABASE_URL"]
    engine = create_engine(url or f"sqlite:///{copy.parent / 'files' / 'agent.db'}")
    query = f"SELECT city, tickets FROM {'ai.' if url else ''}ticket_ledger WHERE user_id = :user"
    with engine.connect() as connection:
        held = dict(connection.execute(text(query), {"user": user}).all())
    engine.dispose()
    return held
