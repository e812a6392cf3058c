"""The dashboard in Chromium, over the real app and Postgres."""

import re
from urllib.parse import quote

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from shared.events import types as ev
from tests.support.api import TOKEN
from tests.support.browser import FLAGS, find_chromium
from tests.support.site import advise, open_site, populate
from tests.support.spine import PROVENANCE

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dashboard")]
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@pytest_asyncio.fixture(loop_scope="module")
async def site(database_url):
    async with open_site(database_url) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, site):
    """Any script error, breach of the content policy, or request that goes astray fails the test."""
    async with await browser.new_context() as context:
        page, faults, urls = await context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("response", lambda reply: reply.status == 404 and "advice" in reply.url and faults.append(reply.url))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert faults == []
    assert [url for url in urls if not url.startswith(site.url) or quote(TOKEN) in url] == []


async def enter(page, site):
    reply = await page.goto(f"{site.url}/#token={quote(TOKEN)}")
    await expect(page.locator("#connection")).to_have_text("Live")
    return reply


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def test_signing_in_and_out_of_an_empty_cluster(page, site):
    await page.goto(site.url)
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("The token was not accepted")
    await expect(page.get_by_role("main")).to_be_hidden()

    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    for name, text in {
        "Nodes": "There are no nodes",
        "Cost": "No cost is on record",
        "Pending pods": "No pod is waiting",
        "Blocked savings": "Nothing blocks",
        "Decisions": "Nothing has been decided",
    }.items():
        await expect(panel(page, name)).to_contain_text(text)
    await expect(panel(page, "Advice")).to_be_hidden()

    await button(page, "Sign out").click()
    await expect(page.get_by_label("Token")).to_be_visible()
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_markup_in_a_label_or_a_message_is_shown_as_text(page, site):
    await populate(site, MARKUP)
    await advise(site, MARKUP)
    reply = await enter(page, site)
    assert page.url == f"{site.url}/"
    assert "default-src 'none'" in reply.headers["content-security-policy"]

    for name in ("Nodes", "Pending pods", "Advice"):
        await expect(panel(page, name)).to_contain_text(MARKUP)
    await expect(panel(page, "Advice")).to_contain_text("would save $1.00 an hour")
    for name, subject in [
        ("Nodes", "guarded"),
        ("Pending pods", "default/huge-0"),
        ("Decisions", re.compile("^Launch")),
    ]:
        await button(panel(page, name), subject).click()
        await expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        await expect(page.locator("img[src=x], b:text-is('bold')")).to_have_count(0)
        await page.keyboard.press("Escape")
    assert await page.title() == "Joiner"
    refused = "text => { try { document.body.innerHTML = text } catch (error) { return error.name } }"
    assert await page.evaluate(refused, MARKUP) == "TypeError"


async def test_the_figures_and_why_by_keyboard(page, site):
    await populate(site, "too big")
    await enter(page, site)
    await expect(page.get_by_role("row", name="busy")).to_contain_text(re.compile(r"large.*75%.*4\$1\.000"))
    await expect(panel(page, "Cost")).to_contain_text(re.compile(r"Cost \$1\.250.*Floor \$0\.750"))
    await expect(panel(page, "Blocked savings")).to_contain_text("PodDisruptionBudget default/web")
    await expect(panel(page, "Pending pods").get_by_role("listitem")).to_have_text(
        [re.compile("huge-0.*huge-1.*too big")]
    )

    dialog, entry = page.get_by_role("dialog"), button(panel(page, "Decisions"), re.compile("^Launch 1"))
    await entry.press("Enter")
    await expect(dialog.get_by_role("row", name="Runner-up")).to_contain_text(re.compile(r"large.*\$1\.0000"))
    await button(dialog, "new").press("Enter")
    await expect(dialog).to_contain_text("Why this type")
    await site.leader.record(ev.ProvisioningDecided("later", PROVENANCE, (), (), 0.1))
    await expect(page.locator("#decisions li")).to_have_count(2)
    await page.keyboard.press("Escape")
    await expect(entry).to_be_focused()

    await page.get_by_label("Ask why").fill("no-such-node")
    await page.keyboard.press("Enter")
    await expect(dialog.get_by_role("alert")).to_contain_text("Not found")

    light = await page.evaluate("getComputedStyle(document.body).backgroundColor")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).not_to_have_css("background-color", light)


async def test_it_follows_the_stream_reconnects_and_says_when_it_is_stale(page, site):
    # With its slow timers dropped, the page does not poll: only the stream can make it look again.
    await page.add_init_script(
        "const later = setTimeout; window.setTimeout = (run, ms) => ms === 5000 ? 0 : later(run, ms)"
    )
    site.fleet.add_node("small", name="first")
    await enter(page, site)
    nodes = panel(page, "Nodes")
    await button(nodes, "first").focus()

    async with page.expect_response(re.compile("events/stream")):
        site.hang_up()
    await expect(page.locator("#connection")).to_have_text("Live")

    fresh_until, site.fleet.view.fresh_until = site.fleet.view.fresh_until, None
    await site.leader.record(ev.ProvisioningDecided("one", PROVENANCE, (), (), 0.1))
    await expect(nodes.get_by_role("alert")).to_contain_text(re.compile("Stale since .*is the watcher running"))
    await expect(button(nodes, "first")).to_be_visible()
    await expect(panel(page, "Decisions").get_by_role("listitem")).to_have_count(1)

    site.fleet.view.fresh_until = fresh_until
    site.fleet.add_node("large", name="second")
    await site.leader.record(ev.ProvisioningDecided("two", PROVENANCE, (), (), 0.1))
    await expect(button(nodes, "second")).to_be_visible()
    await expect(nodes.get_by_role("alert")).to_be_hidden()
    await expect(button(nodes, "first")).to_be_focused()


async def test_five_thousand_nodes(page, site):
    for index in range(5000):
        site.fleet.add_node("large" if index == 4321 else "small", name=f"node-{index:04}")
    await enter(page, site)
    nodes = panel(page, "Nodes")
    top = nodes.locator("tbody tr").first
    await expect(nodes).to_contain_text(re.compile("1.15 of 5,000"))
    await expect(top).to_contain_text("node-4321")  # the dearest
    await expect(page.locator("#figures")).to_contain_text("$1,250.75")
    assert await page.locator("*").count() < 1000

    await button(nodes, "Name").click()
    await expect(top).to_contain_text("node-0000")
    await button(nodes, "Next").click()
    await expect(top).to_contain_text("node-0015")
    await page.get_by_label("Search nodes").fill("4999")
    await expect(nodes.locator("tbody tr")).to_have_text([re.compile("node-4999")])
