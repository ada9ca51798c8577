"""The `lessons` command with no process of its own, for commands that patch no library."""

from contextlib import chdir, redirect_stderr, redirect_stdout
import io
import os
import sys
from unittest.mock import patch

from agent_lessons.cli.main import main
from harness import Result
import pytest
import warm


def lessons(course, *arguments, **settings):
    with (
        patch.object(sys, "executable", warm.python()),
        patch.dict(os.environ, course.env | settings, clear=True),
        chdir(course.folder),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as leaving,
    ):
        main(list(map(str, arguments)))
    return Result(leaving.value.code, out.getvalue(), err.getvalue())
