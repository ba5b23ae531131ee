"""The dashboard's forms lose no key, suite or run, and signing out ends a session."""

import json
import threading

import pytest
import requests
from playwright.sync_api import expect
from support import Response, wait_until
from support.dashboard import ENCRYPTION, GEOGRAPHY, TOKEN, geographer, in_process, run_of
from support.tls_proxy import NAME, tls_proxy

expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser):
    page, errors = browser.new_page(ignore_https_errors=True), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    page.close()
    assert errors == []


def press(tab, name):
    tab.wait_for_load_state()
    tab.get_by_role("button", name=name, exact=True).click()


def follow(tab, name):
    tab.get_by_role("link", name=name, exact=True).click()
    tab.wait_for_load_state()


@pytest.mark.slow
def test_a_name_in_use_is_refused_and_what_is_stored_can_be_edited(tab, stocked, server, project):
    before = stocked.get("/endpoints")
    tab.goto(stocked.url + "/settings")
    tab.get_by_label("Name").fill("staging")
    tab.get_by_label("Base URL").fill(server.url + "/other")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("'staging' is stored already")
    follow(tab, "Change staging")
    tab.get_by_label("Base URL").fill(server.url + "/other")
    questions = []
    tab.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    press(tab, "Save")
    assert "drops the stored key" in questions[0] and stocked.get("/endpoints") == before
    tab.once("dialog", lambda dialog: dialog.accept())
    press(tab, "Save")
    expect(tab.get_by_text("no key", exact=True)).to_be_visible()

    follow(tab, "Suites")
    text = "\n# </textarea> \u202e\nname: a & b\nmodel: godo\ncases: [{input: Peru, expected: Lima}]\n"
    field = tab.get_by_label("Or its text")
    tab.get_by_label("A YAML, TOML or JSON module").set_input_files(project.write("a.toml", "name = 1"))
    expect(field).to_have_value("name = 1")
    field.fill(json.dumps({**GEOGRAPHY, "model": "other"}))  # It is no longer read as TOML.
    press(tab, "Import")
    expect(tab.get_by_role("alert")).to_contain_text("'geography' is stored already")
    field.fill(text)
    press(tab, "Import")
    tab.wait_for_url("**/start?*")
    follow(tab, "Suites")
    follow(tab, "Edit a & b")
    assert field.input_value() == text
    field.fill(text.replace("a & b", "geography"))
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("'geography' is stored already")
    field.fill(text.replace("godo", "mended"))
    press(tab, "Save")
    tab.wait_for_url("**/start?*")
    assert [suite["model"] for suite in stocked.get("/suites")] == ["mended", "good"]


@pytest.mark.slow
def test_a_run_starts_once_at_the_suites_endpoint_and_says_what_went_wrong(tab, stocked, server):
    stocked.post("/endpoints", name="a-first", base_url=server.url + "/first")
    plain = {key: value for key, value in GEOGRAPHY.items() if key != "endpoint"}
    for own in ({"matrix": {"endpoint": ["staging"]}}, {"params": {"endpoint": "staging"}}):
        stocked.store({**plain, **own})
        tab.goto(stocked.url + "/start")
        expect(tab.locator("[name=endpoint] :checked")).to_have_text("staging (the suite's own)")
    server.answer = lambda request: Response(401, {"error": {"message": "The key has lapsed"}})
    tab.get_by_role("textbox", name="Model").fill("poor ")
    tab.get_by_label("Trials a case").fill("2")
    # The form is sent again at the moment that its answer has come, and the next page has not.
    tab.evaluate("""() => navigation.addEventListener("navigate", () => setTimeout(
        () => document.querySelector("main form").requestSubmit()), { once: true })""")
    tab.route("**/runs/*", lambda route: (tab.wait_for_timeout(300), route.continue_()), times=1)
    press(tab, "Start the run")
    expect(tab.locator(".cause", has_text="The key has lapsed")).to_be_in_viewport()
    expect(tab.locator(".subject")).to_have_text("Model poor at the endpoint staging.")
    assert stocked.get("/runs")["total"] == 1
    assert set(server.paths) == {"/v1/chat/completions"} and server.requests[0]["model"] == "poor"
    follow(tab, "Run again")
    expect(tab.get_by_role("textbox", name="Model")).to_have_value("poor")
    expect(tab.get_by_label("Trials a case")).to_have_value("2")


@pytest.mark.slow
def test_a_run_outlasts_its_server_its_endpoint_and_a_new_comment(tab, stocked, server, tmp_path):
    turns = threading.Semaphore(1)
    server.answer = lambda request: turns.acquire(timeout=60) and geographer(request)
    stocked.post("/suites", text=json.dumps(GEOGRAPHY))
    with in_process(tmp_path / ".ai-eval", **ENCRYPTION) as first:
        id = first.post("/runs", suite="geography")["id"]
        wait_until(lambda: first.get(f"/runs/{id}")["trials"])
        tab.goto(f"{first.url}/runs/{id}")
        expect(tab.get_by_text("The server does not answer")).to_be_hidden()
    expect(tab.get_by_text("The server does not answer")).to_be_visible()
    turns.release(10)

    stocked.post("/suites", text="# A new comment.\n" + json.dumps(GEOGRAPHY, indent=2))
    tab.goto(f"{stocked.url}/runs/{id}")
    stocked.post("/endpoints", name="staging", base_url="http://127.0.0.1:9/v1")
    press(tab, "Resume")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("its endpoint still fails (no connection)")
    expect(tab.get_by_text("1 of 4 trials")).to_be_visible()
    stocked.post("/endpoints", name="staging", base_url=server.url)
    press(tab, "Resume")
    expect(tab.get_by_text("AI eval · pass")).to_be_visible()


@pytest.mark.slow
def test_a_wrong_key_fails_the_test_though_the_list_of_models_is_public(tab, dashboard, server, monkeypatch):
    def list_models(request):
        listed = b'{"data": [{"id": "small"}]}'
        request.send_response(200 if request.path == "/v1/models" else 404)
        request.send_header("Content-Length", str(len(listed)))
        request.end_headers()
        request.wfile.write(listed)

    monkeypatch.setattr(server.RequestHandlerClass, "do_GET", list_models, raising=False)
    dashboard.post("/endpoints", name="a", base_url=server.url + "/chat/completions", key="a-mistaken-key")
    tab.goto(dashboard.url + "/settings")
    for status, role, shown in ((401, "alert", "Check the key"), (400, "status", "1 model: small")):
        server.answer = lambda request, status=status: Response(status, {"error": {"message": "No"}})
        press(tab, "Test a")
        expect(tab.get_by_role(role)).to_contain_text(shown)
    assert server.requests == [{"model": "small"}] * 2


@pytest.mark.slow
def test_no_page_scrolls_sideways_on_a_phone_with_text_twice_as_large(tab, stocked):
    a = stocked.run(repeats=5)["id"]
    b = stocked.run(model="poor", baseline=a)["id"]
    ballot = stocked.post("/ballots", a=a, b=b)["id"]
    stocked.post(f"/ballots/{ballot}/vote", choice="right")
    tab.set_viewport_size({"width": 360, "height": 700})
    too_wide = {}
    for path in (
        *("/", "/suites", "/start", "/votes", "/settings", "/api", "/history?suite=geography"),
        *(f"/runs/{a}", f"/runs/{b}", f"/runs/{b}?case=Kenya"),
        *(f"/compare?a={a}&b={b}", f"/vote?a={a}&b={b}&last={ballot}"),
    ):
        tab.goto(stocked.url + path)
        tab.evaluate("document.documentElement.style.fontSize = '200%'")
        if tab.evaluate("document.documentElement.scrollWidth > innerWidth"):
            too_wide[path] = tab.evaluate("""() => [...document.querySelectorAll("body *:not(.scroll *)")]
                .filter((each) => each.getBoundingClientRect().right > innerWidth)
                .map((each) => each.outerHTML.slice(0, 50)).slice(0, 6)""")
    assert not too_wide, json.dumps(too_wide, indent=1)
    expect(tab.get_by_label("Your last vote")).to_contain_text("you chose the output on the right")


@pytest.mark.slow
def test_signing_out_behind_a_proxy_ends_that_session_alone(tab, tmp_path, library):
    def status(client, cookies):
        return requests.get(client.url + "/api/runs", cookies=cookies, timeout=60).status_code

    with (
        in_process(tmp_path / "data", EVAL_TOKEN=TOKEN, EVAL_ALLOWED_HOSTS=NAME) as other,
        tls_proxy(other.url, tmp_path) as proxy,
    ):
        other.post("/session", token=TOKEN)
        id = other.upload(run_of({"a": "yes"}))
        tab.goto(f"{proxy.named_url}/runs/{id}")
        tab.get_by_label("Token").fill(TOKEN)
        press(tab, "Sign in")
        follow(tab, "Settings")
        copied = {cookie["name"]: cookie["value"] for cookie in tab.context.cookies()}
        assert status(other, copied) == 200 and tab.context.cookies()[0]["secure"]
        press(tab, "Sign out")
        expect(tab.get_by_label("Token")).to_be_visible()
        tab.go_back()
        assert tab.url.endswith(id)
        expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert status(other, copied) == 401
    with in_process(tmp_path / "data", EVAL_TOKEN=TOKEN) as restarted:
        assert (status(restarted, copied), status(restarted, other.session.cookies)) == (401, 200)
    with in_process(tmp_path / "data", EVAL_TOKEN=TOKEN + "-new") as changed:
        assert status(changed, other.session.cookies) == 401
