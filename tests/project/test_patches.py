"""The few names of other libraries that the course replaces are all listed, and still there."""

import pkgutil
import re

from agent_lessons.catalog import PACKAGE
from agent_lessons.patches import PATCHES

SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
NAMES = {name for names in PATCHES.values() for name in names}


def test_at_most_twenty_names_are_patched_and_agnos_only_to_watch_a_script():
    assert len(NAMES) <= 20
    on_agno = [reason for reason, names in PATCHES.items() if names[0].startswith("agno")]
    assert [reason for reason in on_agno if not reason.startswith("watch ")] == []
    for name in NAMES:
        assert callable(pkgutil.resolve_name(name)), name


def test_nothing_is_patched_behind_the_lists_back():
    ways = re.compile(r"unittest\.mock|wrap_function_wrapper|post_import_hook")
    patching = {path.name for path, source in SOURCES.items() if ways.search(source)}
    patching -= {"conftest.py", "test_agent.py"}  # the tests that a project is given
    assert patching == {"patches.py", "transport.py"}  # the list has the dialect's names too
