import socket

import pytest
from support.dashboard import TOKEN, Client, in_process, served

ENDPOINT = {"name": "a", "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"EVAL_HOST": "0.0.0.0"}, "needs a token"),
        ({"EVAL_ALLOWED_HOSTS": "evals.example"}, "needs a token"),
        ({"EVAL_TOKEN": "short"}, "shorter than 16"),
        ({"EVAL_DASHBOARD_PORT": "http"}, "not a port"),
    ],
)
def test_it_refuses_to_start_unsafely(project, env, cause):
    result = project.cli("serve", env={"EVAL_PORT": "0", **env})
    assert result.code == 2 and cause in result.err and not result.out


def test_a_port_in_use_gets_a_message(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = project.cli("serve", env={"EVAL_PORT": str(taken.getsockname()[1])})
    assert result.code == 2 and "can't listen on 127.0.0.1" in result.err


@pytest.mark.parametrize("dev", ["", "1"])
@pytest.mark.slow
def test_one_server_has_two_ports_and_its_data_folder(project, dev):
    with served(project, EVAL_DASHBOARD_PORT="0", EVAL_DATA_DIR="elsewhere", EVAL_DEV=dev) as first:
        second = Client(first.urls[1])
        first.post("/endpoints", **ENDPOINT)
        assert first.url != second.url and second.url.startswith("http://127.0.0.1:")
        assert ENDPOINT["base_url"] in second.page("/settings")
    assert (project.root / "elsewhere/runs.db").exists() and not (project.root / ".ai-eval").exists()


@pytest.mark.slow
def test_another_name_or_site_is_turned_away(dashboard):
    port = dashboard.url.rpartition(":")[2]

    def status(method, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return dashboard.request(method, "/api/endpoints", json=ENDPOINT, headers=headers).status_code

    for host in ("other.example", f"localhost.other.example:{port}", "127.0.0.1@other.example", ""):
        assert status("GET", Host=host) == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", f"{dashboard.url}.other.example"):
        assert status("POST", Origin=origin) == 403
    assert status("POST", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 403
    assert status("GET", Sec_Fetch_Site="same-site", Sec_Fetch_Dest="script") == 403
    assert dashboard.get("/endpoints") == []
    assert status("GET", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    assert status("POST", Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    assert status("GET", Host=f"[::1]:{port}") == 200


@pytest.mark.slow
def test_a_token_guards_every_route(tmp_path):
    with in_process(tmp_path, EVAL_TOKEN=TOKEN, EVAL_ALLOWED_HOSTS="Evals.example") as client:
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        paths = client.request("GET", "/api/openapi.json", headers=bearer).json()["paths"]
        routes = [(method, path) for path in paths.keys() - {"/api/session"} for method in paths[path]]
        for method, path in [*routes, ("GET", "/"), ("GET", "/settings"), ("GET", "/api/openapi.json")]:
            for headers in ({}, {"Authorization": "Bearer é"}, {"Cookie": f"ai-eval-session={TOKEN}"}):
                assert client.request(method, path, headers=headers).status_code == 401
        for host, status in (("evals.example", 200), ("other.example", 403)):
            assert client.request("GET", "/", headers={**bearer, "Host": host}).status_code == status

        client.post("/session", 401, token="wrong")
        cookie = client.request("POST", "/api/session", json={"token": TOKEN}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        client.get("/runs", 200)
        client.request("DELETE", "/api/session")
        client.get("/runs", 401)


@pytest.mark.slow
def test_a_body_has_a_limit_whether_or_not_it_is_declared(dashboard):
    assert "64 KiB" in dashboard.refusal("/endpoints", 413, name="a" * 70_000)
    assert "10 MiB" in dashboard.refusal("/suites", 413, text="a" * 11 * 1024**2)
    chunks = (b" " * 10_000 for _ in range(10))
    json = {"Content-Type": "application/json"}
    assert dashboard.request("POST", "/api/endpoints", data=chunks, headers=json).status_code == 413
