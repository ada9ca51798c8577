"""Reading a learner's folder, and doing each piece of work only once."""

from collections import Counter
import json

from agent_lessons.kit import files
from agent_lessons.kit.documents import embedder, folder, formats
from agent_lessons.kit.documents.passages import cut
from agent_lessons.kit.errors import LessonError, UsageError
import numpy as np
import pytest
from samples import docx, paragraph, pdf, table, written


@pytest.fixture
def docs(tmp_path):
    return written(tmp_path / "docs", {"dogs.txt": "Dogs need a muzzle."})


@pytest.fixture
def told():
    return []


@pytest.fixture
def opened(docs, told):
    return lambda: folder.Documents(
        docs, dict, docs.parent / "cache", lambda *said: told.append(": ".join(said))
    )


@pytest.fixture
def passages(docs):
    def of(name, content):
        return list(cut(name, formats.read(written(docs, {name: content}) / name)[0]))

    return of


CELLS = [
    {"cell_type": "markdown", "source": ["# Tours\n", "Add it up:"]},
    {"cell_type": "code", "source": "# a sum\nprint(3 + 4)", "outputs": [{"text": ["7\n"]}]},
]
PRICES = "| Tour | Price |\n| Kayak | 35 |"
FARES = "| To | Adult | Child |\n| Faro | 10 | 5 |\n| | 12 | 6 |"
MERGED = table(["To", "Adult", "Child"], ["Faro", "10", "5"], ["", "12", "6"]).replace(
    f"<w:tc>{paragraph('')}", "<w:tc><w:tcPr><w:vMerge/></w:tcPr>"
)
LINKS = "Go.\n[portal]: https://a.example\n[^1]: Noon"
FORMATS = {
    "a.md": ("Tours\n=====\n\nBy kayak.", "a.md > Tours\nBy kayak."),
    "front.md": ("---\ntitle: Tours\n---\nBy kayak.", "front.md\ntitle: Tours\nBy kayak."),
    "notepad.txt": ("\ufeffCafé\r\n\r\nopens at 8", "notepad.txt\nCafé\nopens at 8"),
    "a.html": (
        "<nav>Home</nav><script>go()</script><h1>Tours</h1><p>Run:</p><pre># x\ny</pre>",
        "a.html > Tours\nRun:\n    # x\n    y",
    ),
    "bare.HTM": ("<table><tr><td>Tour<td>Price<tr><td>Kayak<td>35</table>", f"bare.HTM\n{PRICES}"),
    "merged.html": (
        "<table><tr><th>To<th>Adult<th>Child<tr><td rowspan=2>Faro<td>10<td>5<tr><td>12<td>6",
        f"merged.html\n{FARES}",
    ),
    "merged.docx": (docx(MERGED), f"merged.docx\n{FARES}"),
    "form.html": (
        "<form>Call <a href=x>us</a></form><aside>Soon</aside>",
        "form.html\nCall us\nSoon",
    ),
    "links.md": ("Go.\n\n[portal]: https://a.example\n\n[^1]: Noon", f"links.md\n{LINKS}"),
    "marks.txt": (
        "[password]: x\n\n<!-- y -->\n\n1984.",
        "marks.txt\n[password]: x\n<!-- y -->\n1984.",
    ),
    "span.md": ("Write `<!-- x -->`.", "span.md\nWrite `<!-- x -->`."),
    "deep.md": ("> " * 30 + "Deep", "deep.md\n" + "> " * 30 + "Deep"),
    "key.txt": (f"Use sk-{'a1' * 20}", "key.txt\nUse [hidden]"),
    "titled.csv": (
        "Exported,2024\nTo,Adult,Child\nFaro,10,5\n,12,6",
        f"titled.csv\nExported, 2024\n{FARES}",
    ),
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
    notes = "null <</Subtype/Widget/T(Name)/V(Ada)>> <</Subtype/FreeText/Contents(Signed)>>"
    assert passages("a.pdf", pdf(page, notes=notes)) == [
        "a.pdf > Page 1\nA fire certificate is compulsory. Use apt-get, as apt-get is safe.",
        "a.pdf > Page 1\nName: Ada\nSigned",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.html", "<ul>" + "<li>word" * 6000),
        ("line.rst", "word " * 6000),
        ("cell.csv", "a,b\n1," + "word".ljust(30) * 6000),
    ],
    ids=["list", "line", "cell"],
)
def test_a_long_list_line_or_cell_is_read_whole(passages, name, content):
    assert "".join(passages(name, content)).count("word") == 6000


def test_each_file_that_is_not_read_whole_is_named_once_with_the_reason(
    docs, opened, told, monkeypatch
):
    monkeypatch.setattr(files, "LARGEST", 9000)
    skipped = {
        "cut.pdf": (pdf("x")[:60], "damaged"),
        "scan.pdf": (pdf(""), "OCR"),
        "locked.docx": (b"\xd0\xcf\x11\xe0", "damaged or locked"),
        "bomb.docx": (docx(paragraph("x" * 100_000)), "over 9,000 bytes"),
        "cut.ipynb": ('{"cells": [', "damaged"),
        "wide.txt": ("hello".encode("utf-16"), "UTF-8"),
        "latin.html": ("café".encode("cp1252"), "UTF-8"),
        "large.md": ("x" * 9001, "over 9,000 bytes"),
        "blank.csv": ("\n", "no text"),
        "sums.xlsx": ("PK", "Save any text as"),
        "sub/built.md": ("Not this.", "ignored by git"),
        "sub/.gitignore": ("built.*\n", "hidden"),
    }
    maths = '<oMath xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"/>'
    partly = {
        "half.pdf": (pdf("Typed.", ""), "page 2"),
        "sum.docx": (docx(paragraph("So"), f"<w:p>{maths}</w:p>"), "equations"),
        "date.docx": (docx(paragraph("On"), "<w:p><w:fldSimple/></w:p>"), "fields"),
        "map.html": ("Here: <img src=map.png>", "pictures"),
        "form.html": ('Name: <input value="Ada">', "form fields"),
        "deep.html": ("Top" + "<div>" * 1100 + "Deep", "depth limit"),
    }
    written(docs, {name: content for name, (content, _) in (skipped | partly).items()})
    for documents in (opened(), opened()):  # the second has them from the cache
        told.clear()
        assert list(dict(documents.read())) == sorted(["dogs.txt", *partly])
        for name, (_, reason) in (skipped | partly).items():
            [line] = [line for line in told if name in line.split(": ")[1].split(", ")]
            assert (reason in line, line.startswith("Skipped")) == (True, name in skipped)
        assert told[-1] == f"Files: 7 read, {len(skipped)} skipped"
    told.clear()
    (docs / "dogs.txt").write_text("Changed.")
    assert (dict(documents.read())["dogs.txt"], told) == ("Changed.", [])


@pytest.fixture
def work(monkeypatch):
    """Counts the files that are read, and the notes that are embedded."""
    done, read = Counter(), formats.read

    def counted_read(path):
        done["read"] += 1
        return read(path)

    def counted_embedding(_, texts):
        if done["embedded"] == done.get("interrupt at"):
            raise KeyboardInterrupt
        done.update("embedded" for text in texts if text.startswith("Note"))
        return np.ones((len(texts), 4), np.float32) / 2

    monkeypatch.setattr(formats, "read", counted_read)
    monkeypatch.setattr(embedder, "embed", counted_embedding)
    return done


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_CHARACTERS"])
def test_a_folder_past_a_limit_is_refused_before_the_rest_is_read(
    docs, opened, work, monkeypatch, limit
):
    written(docs, {f"{n}.md": "Words." for n in range(5)})
    monkeypatch.setattr(folder, limit, 1)
    with pytest.raises(UsageError, match="Name a smaller folder"):
        opened().read()
    assert work["read"] <= 1


def test_only_what_changed_costs_work_even_after_ctrl_c(docs, opened, work):
    def whole(name, text):
        work["cut"] += 1
        return [text]

    def work_to_index():
        documents = opened()
        assert len(documents.embed_all(documents.cut_all(whole))) == 50
        done = dict(work)
        work.clear()
        return done

    written(docs, {f"{n}.md": f"Note {n}." for n in range(49)})
    work["interrupt at"] = 32
    with pytest.raises(KeyboardInterrupt):
        work_to_index()
    work.clear()
    assert work_to_index() == {"embedded": 49 - 32}
    assert work_to_index() == {}
    (docs / "7.md").write_text("Note again.")
    assert work_to_index() == {"read": 1, "cut": 1, "embedded": 1}


def test_an_edited_rule_cuts_again(opened, tmp_path):
    for method in ("upper", "lower"):
        source = f"def cut(name, text): return [text.{method}()]"
        (file := tmp_path / "rule.py").write_text(source)
        folder._version.cache_clear()  # as a new process would
        exec(compile(source, file, "exec"), rule := {})
        assert opened().cut_all(rule["cut"]) == [getattr("Dogs need a muzzle.", method)()]


@pytest.mark.parametrize("vector", [[0.6, 0.8], [0.5, -0.5, 0.5, -0.5]])
def test_an_index_that_another_model_made_is_built_again(opened, work, monkeypatch, told, vector):
    opened().embed_all(["a", "b"])
    monkeypatch.setattr(embedder, "embed", lambda _, texts: np.float32([vector] * len(texts)))
    assert opened().embed_all(["a", "b"]) == pytest.approx(np.float32([vector] * 2))
    assert "built again" in told[-1]


def test_a_model_that_changes_during_a_chat_is_named(opened, work, monkeypatch):
    (documents := opened()).embed_all(["a"])
    monkeypatch.setattr(embedder, "embed", lambda _, texts: np.float32([[0.6, 0.8]]))
    with pytest.raises(LessonError, match="Start the lesson again"):
        documents.embed("b")


def test_a_server_that_cannot_embed_and_a_damaged_cache_are_named(server, opened, docs):
    settings = {"base_url": f"{server.url}/wrong", "api_key": "none", "model": "any"}
    with pytest.raises(LessonError, match=r"The embedding model failed .*404"):
        embedder.embed(lambda: settings, ["a"])
    opened().read()
    next((docs.parent / "cache").iterdir()).write_text("Not a database. " * 99)
    with pytest.raises(LessonError, match="to have it built again"):
        opened().read()


def test_a_search_box_is_not_named_as_text_that_was_left_out(tmp_path):
    (page := tmp_path / "page.html").write_text('Rules. <input type="submit" value="Go" />')
    assert not formats.read(page)[1]
