"""Chromium, for pages that must have no error, no outside request and no axe violation."""

from contextlib import contextmanager
import shutil


@contextmanager
def chromium(**options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield launched.new_context(**options)


@contextmanager
def browser(home, **options):
    """Every URL that a page asks for must start with `home`."""
    asked_for, errors = [], []
    with chromium(**options) as context:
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
