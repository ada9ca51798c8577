"""Lesson 22's chat page, in Chromium."""

import re
import threading

from agent_lessons.exercises.scripted import Reply
from browsers import chromium
from harness import call, said, until
import httpx2
import pytest
from serving import BOOK, booked, hold, stop, workers

pytestmark = pytest.mark.slow

NO_CREDIT = Reply("Out of credit", status=400)


def expect(found):
    from playwright import sync_api  # not at the top: the quick tests run without it

    return sync_api.expect(found)


@pytest.fixture
def serve(course, forking):
    yield from workers(course)


@pytest.fixture
def browser():
    """Afterwards, it checks that no page failed, or asked any other host for anything."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)
    asked_for, errors = [], []
    with chromium(viewport={"width": 360, "height": 640}, color_scheme="dark") as phone:
        phone.on("request", lambda request: asked_for.append(httpx2.URL(request.url).host))
        phone.on("weberror", lambda failure: errors.append(failure.error))
        yield phone
    assert (set(asked_for), errors) == ({"127.0.0.1"}, [])


def opened(browser, link):
    page = browser.new_page()
    page.goto(link)
    return page


def say(page, message):
    page.get_by_label("Your message").fill(message)
    page.get_by_role("button", name="Send").click()


def contrast(page, selector):
    """WCAG's ratio between an element's text and the page."""

    def luminance(selector, style):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
        red, green, blue = (
            ((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)
        )
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    ratio = luminance(selector, "color") / luminance("body", "backgroundColor")
    return max(ratio, 1 / ratio)


def test_the_page_is_true_at_each_step_and_after_each_reload(course, server, serve, browser):
    page = opened(browser, (served := serve()).link)
    box, log = page.get_by_label("Your message"), page.locator("#lines")

    def button(name):
        return page.get_by_role("button", name=name)

    expect(page.get_by_text("Type a message below")).to_be_visible()
    server.script += [call("get_fare", city="Porto")]
    released = hold(server, "Never seen.")
    box.fill("What does Porto cost?")
    button("Send").dblclick()
    expect(log).to_contain_text('Tool: get_fare(city="Porto")')
    until(lambda: len(server.requests) == 2)
    box.fill("A draft")
    page.reload()
    expect(page.locator(".said")).to_have_text(["What does Porto cost?"])
    button("Stop").click()
    expect(log.locator(".error")).to_contain_text("Stopped")
    expect(box).to_have_value("A draft")
    released.set()

    released = hold(server, NO_CREDIT)
    say(page, "This one fails")
    box.fill("The next")
    released.set()
    expect(log.locator(".error").last).to_contain_text("Out of credit")
    expect(page.locator(".said").last).to_have_text("This one fails")
    expect(box).to_have_value("The next")

    server.script += [BOOK, NO_CREDIT]
    say(page, "Book Porto")
    button("Refuse").click()
    expect(log.locator(".error")).to_have_count(3)
    page.reload()
    expect(log).to_contain_text('Refused book_ticket(city="Porto")')
    expect(button("Approve")).to_be_hidden()

    server.script += [call("book_ticket", city="Oslo"), NO_CREDIT]
    say(page, "Book Oslo")
    button("Approve").click()
    expect(log.locator(".error")).to_have_count(4)
    expect(log).to_contain_text(re.compile("Tool failed: .*No trains go to Oslo"))
    expect(page.get_by_role("status")).to_have_text("Your tickets: none.")

    server.script += [BOOK, call("book_ticket", city="Faro")]
    say(page, "Book Porto and Faro")
    expect(page.locator("#question")).to_have_text('Allow book_ticket(city="Porto")?')
    served = serve(stop(served))
    page.reload()
    button("Approve").click()
    expect(page.locator("#question")).to_have_text('Allow book_ticket(city="Faro")?')
    button("Approve").dispatch_event("click", {"detail": 2})  # a slow double click's second half
    released = hold(server, Reply("Booked, and", finish="length"))
    button("Refuse").click()
    released.set()
    expect(log.locator(".note")).to_contain_text("cut off")
    expect(page.locator(".reply")).to_have_text(["Booked, and"])
    expect(page.get_by_role("status")).to_have_text("Your tickets: 1 to Porto.")
    links = [link.get_attribute("href") for link in page.locator(".trace").all()]
    assert links == [turn.link for turn in course.turns()]


def test_what_a_model_writes_stays_text_and_fits_a_phone(server, serve, browser):
    markup = "<img src=x onerror=alert(1)> [b](javascript:alert(1))"
    reply = f"{markup}\n\n" + "- a line\n" * 40 + f"{'x' * 300}\n\nSo far"
    page = opened(browser, serve().link.replace("user=ada", f"user={'W' * 60}"))
    released, hang_up = threading.Event(), server.shutdown_request
    server.shutdown_request = lambda connection: released.wait(120) and hang_up(connection)
    server.script += [Reply(reply, finish=None, headers={"content-length": None})]
    say(page, f"Hi <i>{'y' * 100}</i>")
    expect(page.locator(".reply")).to_have_text(reply)  # while it is still being written
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport()
    assert page.locator("main img, main i, .reply a").count() == 0
    for wide in (page.locator("html"), page.locator("main")):
        assert wide.evaluate("e => e.scrollWidth <= e.clientWidth")
    released.set()
    expect(page.locator("#lines .error")).to_be_in_viewport()

    server.script += [Reply("Once upon", finish="length"), call("book_ticket", city="\u202eotroP")]
    say(page, "Go on")
    expect(page.locator(".note")).to_be_in_viewport()
    say(page, "And then?")
    expect(page.locator("#question")).to_contain_text(r"\u{202e}otroP")
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert min(contrast(page, kind) for kind in (".error", ".note", ".trace", ".reply")) > 4.5


def test_two_tabs_on_two_workers_agree_even_after_a_kill(server, serve, browser):
    first, second = serve(), serve()
    say(one := opened(browser, first.link), "First")
    expect(one.locator(".trace")).to_have_count(1)
    two = opened(browser, second.link)
    expect(two.locator(".said")).to_have_text("First")
    two.get_by_role("button", name="New session").click()
    expect(two.get_by_text("Type a message below")).to_be_visible()
    say(two, "Second")
    expect(two.locator(".trace")).to_have_count(1)
    assert said(server.requests[-1]) == ["Second"]
    two.get_by_text("Your sessions").click()
    two.locator("nav a[aria-current=false]").click()
    expect(two.locator(".said")).to_have_text("First")

    server.script += [BOOK]
    released = hold(server, "Never seen.")
    say(one, "Book Porto")
    expect(two.get_by_role("button", name="Refuse")).to_be_visible()
    one.get_by_role("button", name="Approve").click()
    until(lambda: booked(second))
    two.locator("#refuse").dispatch_event("click")  # too late, whether or not it is still shown
    expect(two.get_by_role("alert")).to_contain_text("not waiting")
    first.process.kill()
    released.set()
    two.reload()
    expect(two.locator(".step")).to_have_text(['Approved book_ticket(city="Porto")'])
    expect(two.locator(".note")).to_contain_text("has no reply")
    expect(two.get_by_role("status")).to_have_text("Your tickets: 1 to Porto.")

    expect(one.get_by_role("alert")).to_contain_text("does not answer")
    expect(one.get_by_text("Working…")).to_be_hidden()
    say(one, "Anyone there?")
    expect(one.get_by_label("Your message")).to_have_value("Anyone there?")

    for old, new, named in [("&user=ada", "", "not whole"), ("key=", "key=x", "key is wrong")]:
        page = opened(browser, second.link.replace(old, new))
        expect(page.get_by_role("alert")).to_contain_text(named)
        expect(page.get_by_role("button", name="Send")).to_be_disabled()
