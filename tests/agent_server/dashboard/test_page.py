"""The page, in Chromium."""

import json
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from agent_server.runs.labels import read_labels
from agent_server.server import launch
from agent_server.settings import resolve_settings
from env_bridge.bridge.loop import BridgeOptions, run_bridge
from env_bridge.mission import parse_mission
from env_bridge.task import build_task_spec
from env_bridge.ticks import Status
from tests.agent_server.server.harness import MISSION, run_server_thread
from tests.support import TIMEOUT_SECONDS, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
MARKUP_MISSION = parse_mission(
    MISSION.xml_text, MISSION.toml_text.replace('"axe"', json.dumps(MARKUP)), name="<b>m"
)
SPEC = build_task_spec(MARKUP_MISSION, "grid")

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if the page raises an error, violates its security policy or contacts another host."""
    page, errors = browser.new_page(viewport={"width": 1280, "height": 1500}), []
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
    )
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(request),
    )
    yield page
    page.close()
    assert not errors


def start_human_expert_server(run):
    settings = resolve_settings({"expert": "human", "network": {"width": 16}})
    return run_server_thread(
        run, partial(launch.train, MARKUP_MISSION, settings, out=run, backend="grid", own_bridge=False)
    )


@contextmanager
def run_bridge_thread(address):
    stop = threading.Event()
    options = BridgeOptions(address, "grid", envs=2, realtime=True)
    thread = threading.Thread(target=run_bridge, args=(MARKUP_MISSION, options, stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_is_monitored_labeled_and_reopened(page, start_dashboard, tmp_path):
    run = tmp_path / "run"
    with start_human_expert_server(run) as served:
        page.goto(start_dashboard(served.address, [tmp_path]))
        expect(page.locator("#no-query")).to_be_visible()
        served.connect_bridge(spec=SPEC).play_episode(2, Status.FAILURE)
        expect(page.locator("#label-buttons button")).to_have_text([f"1{MARKUP}", "2log", "3goal"])
        for key, queue in (("3", "0 waiting · 1"), ("u", "1 waiting · 0"), ("1", "0 waiting · 1")):
            page.keyboard.press(key)
            expect(page.locator("#queue")).to_contain_text(queue)
        assert [label.subgoal for label in read_labels(run, SPEC) if not label.withdrawn] == [0]

        with run_bridge_thread(served.address):
            card = page.locator(".view", has_text="Bridge 2")
            card.get_by_label("Environment").select_option("1")
            expect(card.locator(".picture")).to_have_js_property("naturalWidth", 320)
            expect(card.locator(".frame")).to_have_js_property("naturalWidth", 84)
            expect(card.locator(".subgoals li")).to_have_text(list(SPEC.subgoals))
            expect(card.locator("[aria-current]")).to_have_count(1)
            expect(card.locator(".values .selected")).to_have_count(1)
            expect(card.locator(".map image, .map polyline")).to_have_count(2)
            expect(page.locator("#bridges")).to_contain_text("grid × 2, real time")  # noqa: RUF001
            page.set_viewport_size({"width": 360, "height": 740})
            wait_until(lambda: fits_viewport(page))
        expect(page.locator(".view")).to_have_count(1)
        served.stop()

    expect(page.locator("#error")).to_contain_text("no answer from")
    page.locator("#runs").select_option(str(run))
    expect(page.locator("#state")).to_have_text("stopped")
    expect(page.locator("h1")).to_have_text("<b>m")
    expect(page.locator("#legend li").first).to_have_text(MARKUP)
    expect(page.locator("#curves .scatterlayer .trace").first).to_be_attached()
    expect(page.locator("#paths polyline").first).to_be_attached()
    expect(page.locator("#versions tr").first).to_be_visible()
    assert page.locator("button:visible, img[src=x], b").count() == 0


def test_the_buttons_change_the_active_policy_given_the_token(page, start_dashboard, server):
    control, address = (
        server.connect_control(),
        start_dashboard(server.address, token="a token, with & and é"),
    )
    page.goto(address.partition("#")[0])
    expect(page.locator("#error")).to_contain_text("needs its token")
    page.goto(address)
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#policy-error")).to_contain_text("no earlier policy")
    assert "token" not in page.url
    for button, mode, expected_text in (
        ("Pin version 1", "pinned", "version 1"),
        ("Follow", "follow", "the learner"),
        ("Roll back", "pinned", "version 1"),
    ):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#live")).to_contain_text(expected_text)
        assert control.status()["live"]["mode"] == mode


def test_a_cross_origin_page_cannot_change_the_policy(page, start_dashboard, server, tmp_path):
    pin = f"{start_dashboard(server.address).partition('#')[0]}api/use?run={server.address}&version=1"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    for options in ({"mode": "no-cors"}, {"headers": {"Authorization": "Bearer"}}):
        script = "([url, options]) => fetch(url, {method: 'POST', ...options}).then(r => r.ok, () => false)"
        assert page.evaluate(script, [pin, options]) is False
    assert server.connect_control().status()["live"]["mode"] == "follow"
