"""The dashboard's forms lose no key, suite or run, and signing out ends a session."""

import json

import pytest
import requests
from playwright.sync_api import expect
from support.dashboard import GEOGRAPHY, TOKEN, in_process, run_of

expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser):
    page, errors = browser.new_page(), []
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


def test_signing_out_ends_that_session_alone(tab, tmp_path, library):
    def status(client, cookies):
        return requests.get(client.url + "/api/runs", cookies=cookies, timeout=60).status_code

    with in_process(tmp_path / "data", EVAL_TOKEN=TOKEN) as other:
        other.post("/session", token=TOKEN)
        id = other.upload(run_of({"a": "yes"}))
        tab.goto(f"{other.url}/runs/{id}")
        tab.get_by_label("Token").fill(TOKEN)
        press(tab, "Sign in")
        follow(tab, "Settings")
        copied = {cookie["name"]: cookie["value"] for cookie in tab.context.cookies()}
        assert status(other, copied) == 200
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
