"""Every name of a library's that the course replaces or overrides is still there."""

import inspect
import pkgutil
import re

from agent_lessons import OpenAIChat
from agent_lessons.agno_support.db import Careful
from agent_lessons.catalog import PACKAGE
from agent_lessons.patches import PATCHES
from agno.db.postgres import PostgresDb
from agno.db.sqlite import SqliteDb
from agno.tools.function import Function
import pytest

SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def methods_of(kind):
    return {name for name, value in vars(kind).items() if inspect.isfunction(value)}


@pytest.mark.parametrize(
    "reason",  # Phoenix's server takes many seconds to import
    [pytest.param(r, marks=[pytest.mark.slow] if "Playground" in r else []) for r in PATCHES],
)
def test_each_patched_name_exists_and_each_patch_is_used(reason):
    for name in PATCHES[reason]:
        assert callable(pkgutil.resolve_name(name)), name
    assert sum(f'"{reason}"' in source for source in SOURCES.values()) > 1


def test_each_method_of_our_model_overrides_one_of_agnos():
    assert "_ainvoke_with_retry" in methods_of(OpenAIChat)
    assert methods_of(OpenAIChat) <= set(dir(OpenAIChat.__base__))


@pytest.mark.parametrize("agnos", [SqliteDb, PostgresDb])
def test_each_method_of_our_database_overrides_one_of_agnos_or_is_our_own(agnos):
    own = {"keep", "put", "run_ids", "_change", "_write", "_undoable", "_state"}
    assert methods_of(Careful) - set(dir(agnos)) == own
    assert "runs_limit" in inspect.signature(agnos.get_session).parameters
    assert callable(agnos._get_table)


def test_a_tool_still_knows_its_agent_and_its_run():
    assert {"_agent", "_run_context"} <= set(Function.__private_attributes__)


def test_nothing_is_patched_behind_the_lists_back():
    ways = re.compile(r"unittest\.mock|wrap_function_wrapper|post_import_hook")
    assert {path.name for path, source in SOURCES.items() if ways.search(source)} == {"patches.py"}
