"""The book as a site: built by its own command, and driven in Chromium under a sub-path."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
import re
import shutil
import subprocess
import sys
from threading import Thread

from agent_lessons import catalog
from agent_lessons.kit.errors import LessonError
from book_site.build import build
from browsers import browser, violations
from harness import ROOT
import pytest
from transcript_blocks import saved

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

DESK = {"viewport": {"width": 1360, "height": 900}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
each_screen = pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])


def book(*arguments):
    command = [sys.executable, ROOT / "tools" / "book.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web") / "under" / "here"
    done = book("--out", folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def url(site):
    handler = partial(SimpleHTTPRequestHandler, directory=site.parents[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/under/here/"
        server.shutdown()


def last_reply(run):
    return saved(run)["turns"][-1]["reply"]


def search(page, words):
    page.locator(".md-search__button, label[for=__search]").locator("visible=true").first.click()
    page.get_by_placeholder("Search").fill(words)


@each_screen
def test_the_front_page_opens_on_09_and_10_and_the_viewer_works_by_keyboard(url, screen):
    with browser(url, **screen) as context:
        page = context.new_page()
        page.goto(url)
        assert page.locator(".rv-reply .rv-text").all_inner_texts() == [
            *map(last_reply, ("09", "10"))
        ]
        page.get_by_role("button", name="One text").focus()
        page.keyboard.press("Enter")
        raw = saved("10")["turns"][1]["calls"][0]["raw"]
        assert page.locator(".rv-code").last.text_content() == raw
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Space")
        assert '"role": "assistant"' in page.locator(".rv-code").last.inner_text()
        page.get_by_role("button", name="Previous turn").press("Enter")
        assert "Hi, I'm Ada." in page.locator(".rv-said").inner_text()
        assert not violations(page)


@each_screen
def test_a_switch_changes_the_request_and_the_reply_and_a_question_explains(url, screen):
    with browser(url, **screen) as context:
        page = context.new_page()
        page.goto(f"{url}course/10-session-history.html")
        switch = page.get_by_role("switch", name="Turn history off")
        viewer = page.locator(".rv", has=switch)
        assert viewer.locator(".rv-reply .rv-text").inner_text() == last_reply("10")
        switch.click()
        assert viewer.locator(".rv-reply .rv-text").inner_text() == last_reply("10-no-history")
        assert viewer.locator(".rv-gone").count() == 2
        assert "recorded from SmolLM3-3B" in viewer.inner_text()

        question = page.locator(".predict")
        assert "The instructions, the two messages" not in question.inner_text()
        question.get_by_role("button", name="2").click()
        assert re.search(r"Not this time\.\s+4\. The instructions", question.inner_text())
        question.get_by_role("button", name="4").click()
        assert "Right." in question.inner_text()
        assert not violations(page)
        page.get_by_role("link", name="Next: 11.").click()
        page.wait_for_url("**/11-long-term-memory.html")


@pytest.mark.parametrize("is_from_disk", [False, True])
@each_screen
def test_search_finds_a_chapter(site, url, screen, is_from_disk):
    home = f"{site.as_uri()}/" if is_from_disk else url
    with browser(home, **screen) as context:
        page = context.new_page()
        page.goto(f"{home}index.html")
        search(page, "reciprocal")
        page.locator("a[href*='17-retrieval']", has_text="reciprocal").first.click()
        page.wait_for_url("**/17-retrieval.html*")


@each_screen
def test_a_long_list_of_results_passes_axe_and_works_by_keyboard(url, screen):
    with browser(url, **screen) as context:
        page = context.new_page()
        page.goto(url)
        search(page, "history")
        second = page.get_by_role("option").nth(1).get_attribute("href")
        page.locator("dialog").evaluate(  # text that is fading in has too little contrast
            "box => Promise.allSettled(box.getAnimations({subtree: true}).map(a => a.finished))"
        )
        assert not violations(page)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        page.wait_for_url(f"{second.partition('?')[0]}*")


@each_screen
def test_each_page_loads_and_fits_and_each_kind_passes_axe(site, url, screen):
    kinds = ("06-", "23-", "28-", "course/index", "figures", "code/10-")
    with browser(url, **screen) as context:
        page = context.new_page()
        names = [path.relative_to(site).as_posix() for path in sorted(site.rglob("*.html"))]
        for name in (name for name in names if not re.match("404|code/(?!10-)", name)):
            page.goto(url + name)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            assert page.locator(".rv").count() == page.locator(".rv-side:first-child").count()
            assert not page.locator(".diagram foreignObject").count(), name
            if re.match(r"course/(?!01)\d\d-", name):
                assert page.locator(".rv-sides").count(), name
            if any(kind in name for kind in kinds):
                assert not violations(page), name


def test_a_lessons_code_has_its_new_lines_marked_and_can_be_copied(site, url):
    assert all((site / "code" / f"{one.path.name}.html").exists() for one in catalog.originals())
    with browser(url, permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.goto(f"{url}code/10-session-history.py.html")
        marked = " ".join(page.locator(".hll").all_inner_texts())
        assert ("add_history_to_context" in marked, "markdown=True" in marked) == (True, False)
        page.get_by_role("button", name="Copy").click()
        source = catalog.original("10").path.read_text("utf-8")
        assert page.evaluate("navigator.clipboard.readText()").strip() == source.strip()


@pytest.mark.parametrize("link", ["no-such-page.md", "glossary.md#no-such-heading"])
def test_a_broken_link_fails_the_build(site, tmp_path, link):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests")
    docs = shutil.copytree(ROOT, tmp_path / "course", ignore=ignored) / "docs"
    with (docs / "index.md").open("a", encoding="utf-8") as page:
        page.write(f"\n[Broken]({link})\n")
    with pytest.raises(LessonError, match="no-such"):
        build(tmp_path / "scratch", docs)


def test_a_folder_with_other_files_is_left_alone(site, tmp_path):
    folder = shutil.copytree(site, tmp_path / "site")
    (folder / "CNAME").write_text("mine")
    done = book("--out", folder)
    assert (done.returncode, "has other files" in done.stderr) == (2, True)
    assert (folder / "CNAME").exists()
