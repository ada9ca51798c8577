"""Chromium, for pages that must have no error, no outside request and no axe violation."""

from contextlib import contextmanager
import shutil


@contextmanager
def browser(home, **options):
    """Every URL that a page asks for must start with `home`."""
    from playwright.sync_api import sync_playwright

    asked_for, errors = [], []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = chromium.new_context(**options)
        context.on("request", lambda request: asked_for.append(request.url))
        context.on("weberror", lambda failure: errors.append(failure.error))
        context.on("console", lambda line: line.type == "error" and errors.append(line.text))
        yield context
    assert asked_for
    assert ([url for url in asked_for if not url.startswith((home, "data:"))], errors) == ([], [])


def violations(page):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    return [(one["id"], [node["html"][:150] for node in one["nodes"][:3]]) for one in found]
