"""Listing, searching and reading a project."""

import re

from agent_lessons.kit.file_tools import FileTools, paged
from agent_lessons.kit.files import FileError
from hypothesis import given, strategies
import pytest
from samples import written

MORE = r"\n\[Page \d+ of \d+\. For more, ask for page=\d+\.\]"


@pytest.fixture
def project(tmp_path):
    return lambda files: FileTools(written(tmp_path, files))


def test_listing_and_searching(project):
    tools = project({"a.py": "x\r\nREFUND_FEE = 4\r\n", "src/b.txt": "fee (a+\n"})
    assert (tools.list_files(), tools.list_files("src")) == (
        "src/\na.py\nsrc/b.txt\n",
        "src/b.txt\n",
    )
    assert tools.search("Refund fee") == "a.py:2: REFUND_FEE = 4\nsrc/b.txt:1: fee (a+\n"
    assert tools.search("the fee (a+") == "src/b.txt:1: fee (a+\na.py:2: REFUND_FEE = 4\n"
    assert tools.search("zebra").startswith("No line")


def test_no_tool_shows_a_secret_or_what_git_ignores_and_each_says_so(project):
    private = ["secrets.json", "id_rsa", "build/a.py", "local.py"]
    files = {".gitignore": "build/\nlocal.py", "src/a.py": f"password = 'sk-{'a1' * 20}'"}
    tools = project(dict.fromkeys(private, "password 4821") | files)
    left_out = "\n[Off limits, as hidden, secret, linked or git-ignored: 5]"
    assert tools.list_files() == f"src/\nsrc/a.py\n{left_out}"
    assert tools.search("password") == f"src/a.py:1: password = '[hidden]'\n{left_out}"
    assert tools.read_file("src/a.py") == "password = '[hidden]'\n"
    for name in private:
        with pytest.raises(FileError, match="off limits"):
            tools.read_file(name)


def test_a_long_list_has_the_folders_first_and_can_be_read_to_its_end(project):
    names = [f"assets/fonts/font-{n:03}.ttf" for n in range(100)] + ["src/app.py"]
    tools = project(dict.fromkeys(names, ""))
    first, second = tools.list_files(), tools.list_files(page=2)
    assert first.startswith("assets/\nsrc/\nassets/fonts/\nsrc/app.py\n")
    assert first.endswith("ask for page=2.]")
    assert set(names) <= {*first.splitlines(), *second.splitlines()}
    with pytest.raises(ValueError, match="from 1 to 2"):
        tools.list_files(page=3)


def test_no_file_or_long_line_hides_the_other_matches(project):
    minified = f"{'x' * 5000} fee=1 {'y' * 5000} fee=2"
    tools = project({"a.min.js": minified, "b.log": "a fee\n" * 500, "z/pay.py": "fee = 4"})
    assert tools.search("fee").startswith("b.log:1: a fee\nz/pay.py:1: fee = 4\nb.log:2:")
    excerpts = tools.search("fee=").splitlines()
    assert [re.findall(r"fee=\d", excerpt) for excerpt in excerpts] == [["fee=1"], ["fee=2"]]
    assert max(map(len, excerpts)) < 200
    assert tools.read_file("a.min.js", page=6).endswith("fee=2\n")
    assert tools.read_file("b.log", first_line=500) == "a fee\n"


def test_a_large_file_is_searched_and_one_that_is_not_utf_8_is_named(project):
    files = {f"{n}.ttf": b"\0" for n in range(40)} | {"wide.txt": "zebra".encode("utf-16")}
    tools = project(files | {"big.log": f"{'x' * 99}\n" * 11_000 + "zebra"})
    found, _, unread = tools.search("zebra").split("\n")
    assert (found, unread.endswith(": 40 *.ttf files, wide.txt]")) == ("big.log:11001: zebra", True)
    with pytest.raises(FileError, match="save it as UTF-8"):
        tools.read_file("wide.txt")


@given(strategies.lists(strategies.sampled_from(["", "a", "b" * 999, "c" * 2000, "d" * 4500])))
def test_the_pages_are_short_and_together_they_are_the_whole(lines):
    pages = [paged(lines)]
    while re.search(MORE, pages[-1]):
        pages.append(paged(lines, len(pages) + 1))
    assert max(map(len, pages)) < 2100
    assert re.sub(MORE, "", "".join(pages)) == "".join(f"{line}\n" for line in lines)
