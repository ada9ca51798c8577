"""Reading a learner's folder, and doing each piece of work only once."""

from collections import Counter
import json
import os
import sys

from agent_lessons.kit.documents import files, formats
from agent_lessons.kit.documents import folder as folders
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.services.models.embedder import Embedder
from harness import imported, posix_only
import numpy as np
import pytest
from samples import docx, paragraph, pdf, table


@pytest.fixture
def docs(course):
    return course.write("docs/dogs.txt", "Dogs need a muzzle.").parent


@pytest.fixture
def opened(course, docs):
    return lambda: folders.Folder(str(docs), course.settings())


@pytest.fixture
def passages(docs, opened):
    """What lesson 17 makes of one file."""

    def of(name, content):
        (docs / name).write_bytes(content.encode() if isinstance(content, str) else content)
        lesson = imported("17")
        lesson.folder = opened()
        return [text for text in lesson.folder.cut_all(lesson.cut) if text.startswith(name)]

    return of


CELLS = [
    {"cell_type": "markdown", "source": ["# Tours\n", "Add it up:"]},
    {"cell_type": "code", "source": "# a sum\nprint(3 + 4)", "outputs": [{"text": ["7\n"]}]},
]
PRICES = "| Tour | Price |\n| Kayak | 35 |"
FORMATS = {
    "a.md": ("Tours\n=====\n\nBy kayak.", "a.md > Tours\nBy kayak."),
    "front.md": ("---\ntitle: Tours\n---\nBy kayak.", "front.md\ntitle: Tours\nBy kayak."),
    "notepad.txt": ("\ufeffCafé\r\n\r\nopens at 8", "notepad.txt\nCafé\nopens at 8"),
    "a.html": (
        "<nav>Home</nav><script>go()</script><h1>Tours</h1><p>Run:</p><pre># x\ny</pre>",
        "a.html > Tours\nRun:\n    # x\n    y",
    ),
    "old.HTM": ('<meta charset="cp1252"><p>café</p>'.encode("cp1252"), "old.HTM\ncafé"),
    "a.docx": (
        docx(paragraph("Tours", "Heading1"), table(["Tour", "Price"], ["Kayak", "35"])),
        f"a.docx > Tours\n{PRICES}",
    ),
    "a.csv": ("Tour,Price\nKayak,35\n", f"a.csv\n{PRICES}"),
    "a.tsv": ("Tour\tPrice\nKayak\t35\n", f"a.tsv\n{PRICES}"),
    "excel.csv": (
        "\ufeffTours, 2024;\r\n;\r\nTour;Price\r\nKayak;35,5\r\n",
        "excel.csv\nTours, 2024\n| Tour | Price |\n| Kayak | 35,5 |",
    ),
    "quoted.csv": ('a,b\n"x;\ny",p|q\n', "quoted.csv\n| a | b |\n| x; y | p\\|q |"),
    "a.rst": ("Tours\n=====\n\nRun::\n\n  # x\n", "a.rst > Tours\nRun:\n    # x"),
    "a.ipynb": (
        json.dumps({"cells": CELLS}),
        "a.ipynb > Tours\nAdd it up:\n    # a sum\n    print(3 + 4)\n\n    7",
    ),
    "a.sh": ("# Start it\nrun --now\n", "a.sh\n    # Start it\n    run --now"),
    "broken.py": ("# mine\ndef f(:\n", "broken.py\n    # mine\n    def f(:"),
    "Guide.PDF": (pdf("", "Lockers take coins."), "Guide.PDF > Page 2\nLockers take coins."),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_keeps_its_structure(passages, name):
    content, passage = FORMATS[name]
    assert passages(name, content) == [passage]


def test_python_is_cut_at_its_classes_and_functions(passages):
    source = (
        "import os\nclass Boat:\n    @cache\n    def __len__(self): ...\n    seats = 2\nrun()\n"
    )
    assert passages("a.py", source) == [
        "a.py\n    import os",
        "a.py > Boat\n    class Boat:\n        seats = 2",
        "a.py > Boat > __len__\n        @cache\n        def __len__(self): ...",
        "a.py > top level\n    run()",
    ]


def test_restructured_text_keeps_sphinxs_directives_and_includes_no_other_file(passages, docs):
    source = f".. function:: spam(eggs)\n\n   Makes spam.\n\n.. include:: {docs / 'dogs.txt'}\n"
    text = "".join(passages("a.rst", source))
    assert ("Makes spam." in text, "muzzle" in text) == (True, False)


def test_a_pdf_is_read_as_a_person_sees_it(passages):
    page = "A \1re certi\1cate is com-\npulsory. Use apt-get, as apt-\nget is safe."
    notes = "<</Subtype/Widget/T(Name)/V(Ada)>> <</Subtype/FreeText/Contents(Signed)>>"
    assert passages("a.pdf", pdf(page, notes=notes)) == [
        "a.pdf > Page 1\nA fire certificate is compulsory. Use apt-get, as apt-get is safe.",
        "a.pdf > Page 1\nName: Ada\nSigned",
    ]


def test_a_parser_is_loaded_only_for_a_file_that_needs_it(course, docs):
    script = f"""
        import sys
        from agent_lessons.kit.documents.folder import Folder
        from agent_lessons.settings import load_settings
        Folder({str(docs)!r}, load_settings()).read()
        print([name for name in ("bs4", "docutils", "mammoth", "pypdf") if name in sys.modules])
    """
    assert course.python(course.write("look.py", script)).out == "[]\n"


def test_each_file_that_is_not_read_is_named_once_with_the_reason(
    docs, opened, capsys, monkeypatch
):
    monkeypatch.setattr(formats, "LARGEST_FILE", 2000)
    bad = {
        "cut.pdf": (pdf("x")[:60], "damaged"),
        "scan.pdf": (pdf(""), "OCR"),
        "locked.docx": (b"\xd0\xcf\x11\xe0", "damaged or locked"),
        "bomb.docx": (docx(paragraph("x" * 100_000)), "unpacks to over"),
        "cut.ipynb": (b'{"cells": [', "damaged"),
        "wide.txt": ("hello".encode("utf-16"), "UTF-8"),
        "wide-le.txt": ("hello".encode("utf-16-le"), "UTF-8"),
        "latin.md": ("café".encode("cp1252"), "UTF-8"),
        "large.md": (b"x" * 2001, "is over"),
        "blank.csv": (b"\n", "no text"),
        "sums.xlsx": (b"PK", "save it as"),
        "built.md": (b"Not this.", ".gitignore"),
        ".gitignore": (b"built.*\n", "hidden"),
    }
    for name, (content, _) in bad.items():
        (docs / name).write_bytes(content)
    (docs / "node_modules").mkdir()
    (docs / "node_modules" / "readme.md").write_text("Not this.")
    bad["node_modules"] = b"", "installed"
    if sys.platform != "win32":
        os.mkfifo(docs / "pipe.txt")
        (docs / "linked").symlink_to(docs.parent)
        bad |= {"pipe.txt": (b"", "cannot be opened"), "linked": (b"", "link to a folder")}
    (docs / "half.pdf").write_bytes(pdf("Typed.", ""))
    for folder in (opened(), opened()):  # the second has them from the cache
        assert list(dict(folder.read())) == ["dogs.txt", "half.pdf"]
        shown = capsys.readouterr().err
        for name, (_, reason) in bad.items():
            [line] = [line for line in shown.splitlines() if name in line.partition(": ")[0]]
            assert reason in line
        assert "Skipped part of half.pdf: it has no text on page 2." in shown
        assert f"Read 2 files, and skipped {len(bad)}." in shown
    (docs / "dogs.txt").write_text("Changed.")
    folder.read()
    assert "Skipped" not in capsys.readouterr().err


@posix_only
def test_a_line_break_in_a_name_does_not_end_a_passages_source(docs, opened):
    (docs / "two\nlines.md").write_text("Words.")
    assert "two lines.md" in dict(opened().read())


@pytest.mark.parametrize(
    ("module", "limit"),
    [(files, "MOST_FILES"), (files, "MOST_ENTRIES"), (folders, "MOST_CHARACTERS")],
)
def test_a_folder_past_a_limit_is_refused_before_the_rest_is_read(
    docs, opened, work, monkeypatch, module, limit
):
    for n in range(5):
        (docs / f"{n}.md").write_text("Words.")
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(UsageError, match="Name a smaller folder"):
        opened().read()
    assert work["read"] <= 1


@pytest.fixture
def work(monkeypatch):
    """Counts the files that are read, and the texts that are embedded."""
    done, read = Counter(), files.read

    def counted_read(path):
        done["read"] += 1
        return read(path)

    def counted_embedding(_, texts):
        if done["embedded"] == done.get("interrupt at"):
            raise KeyboardInterrupt
        done["embedded"] += len(texts)
        return np.ones((len(texts), 4), np.float32) / 2

    monkeypatch.setattr(files, "read", counted_read)
    monkeypatch.setattr(Embedder, "__call__", counted_embedding)
    return done


def test_at_a_thousand_files_only_what_changed_costs_work(docs, opened, work, capsys):
    def cut(name, text):
        work["cut"] += 1
        return [text]

    def index():
        folder = opened()
        assert len(folder.embed_all(folder.cut_all(cut))) == 1000

    for n in range(999):
        (docs / f"{n}.md").write_text(f"Note {n}.")
    work["interrupt at"] = 320
    with pytest.raises(KeyboardInterrupt):
        index()
    shown = capsys.readouterr().err
    assert all(bar in shown for bar in ("Reading 1,000", "Cutting 1,000", "Embedding 1,000"))

    the_check = 1  # one passage is embedded again, in case the server's model has changed
    work.clear()
    index()
    assert work == {"embedded": 1000 - 320 + the_check}
    work.clear()
    index()
    assert work == {"embedded": the_check}
    work.clear()
    (docs / "7.md").write_text("Another note.")
    index()
    assert work == {"read": 1, "cut": 1, "embedded": 1 + the_check}


@pytest.mark.parametrize("vector", [[0.6, 0.8], [0.5, -0.5, 0.5, -0.5]])
def test_an_index_that_another_model_made_is_built_again(opened, work, monkeypatch, capsys, vector):
    opened().embed_all(["a", "b"])
    monkeypatch.setattr(Embedder, "__call__", lambda _, texts: np.float32([vector] * len(texts)))
    assert opened().embed_all(["a", "b"]) == pytest.approx(np.float32([vector] * 2))
    assert "built again" in capsys.readouterr().err


def test_a_model_that_changes_during_a_chat_is_named(opened, work, monkeypatch):
    (folder := opened()).embed_all(["a"])
    monkeypatch.setattr(Embedder, "__call__", lambda _, texts: np.float32([[0.6, 0.8]]))
    with pytest.raises(LessonError, match="Start the lesson again"):
        folder.embed("b")


def test_an_edited_rule_cuts_again(course, docs):
    edited = course.edited("17", "MOST = 5", "MOST = 4")
    flags = ["--passages", "--docs", docs]
    assert course.run(edited, flags=flags).out == "dogs.txt\nDogs need a muzzle.\n"
    edited = course.edited("17", "piece.rstrip()", "piece.upper()")
    assert course.run(edited, flags=flags).out == "dogs.txt\nDOGS NEED A MUZZLE.\n"
