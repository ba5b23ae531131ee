import math
import time

import pytest
from support.github.stand_in import WRITE_TOKEN, Fault

from ai_eval.github.client import ApiError, Client, DeniedError, DownloadTooLargeError, UnavailableError
from ai_eval.github.repository import Repository


@pytest.fixture
def waits():
    return []


@pytest.fixture
def repository(world, waits):
    world.open_pull()
    return Repository(Client(world.api.url, WRITE_TOKEN, waits.append), "acme/shop")


@pytest.mark.parametrize(
    ("fault", "expected_waits"),
    [
        (Fault("pulls", 502, times=3, headers={}), [1, 2, 4]),
        (Fault("pulls", 0), [1]),
        (Fault("pulls", 429, headers={"Retry-After": "7"}), [7]),
        (Fault("pulls", 403, headers={"Retry-After": "9"}), [9]),
        (Fault("pulls", 403, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "5"}), [1]),
        (Fault("pulls", 403, headers={}, message="You have exceeded a secondary rate limit"), [60]),
    ],
)
def test_passing_trouble_is_waited_out(world, repository, waits, fault, expected_waits):
    world.api.faults.append(fault)
    assert repository.pull(1).number == 1
    assert waits == expected_waits


def test_a_rate_limit_that_lasts_an_hour_fails_at_once(world, repository, waits):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 3600)}
    world.api.faults.append(Fault("pulls", 403, headers=headers))
    with pytest.raises(ApiError, match=r"asks for a wait of \d+ minutes") as raised:
        repository.pull(1)
    assert not isinstance(raised.value, DeniedError)
    assert waits == []


def test_a_plain_403_is_a_missing_permission(world, repository):
    world.api.faults.append(Fault("pulls", 403, headers={"X-RateLimit-Remaining": "900"}))
    with pytest.raises(DeniedError):
        repository.pull(1)
    assert len(world.api.traffic) == 1


def test_an_api_that_stays_down_is_given_up_on(world, repository):
    world.api.faults.append(Fault("pulls", 503, times=math.inf))
    with pytest.raises(UnavailableError, match="GET /repos/acme/shop/pulls/1 with 503"):
        repository.pull(1)


def test_a_reply_of_another_shape_is_an_api_error(world, repository):
    world.api.faults.append(Fault("artifacts", 200))
    with pytest.raises(ApiError, match="not what its API describes"):
        list(repository.artifacts("any"))


def test_a_netrc_does_not_replace_the_token(repository, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert repository.pull(1).number == 1


def test_a_next_page_elsewhere_is_not_followed(world, repository):
    link = {"Link": f'<{world.api.storage_url}/1>; rel="next"'}
    world.api.on_request = lambda exchange: exchange.reply_headers.update(link)
    with pytest.raises(ApiError, match="not on GitHub's API"):
        list(repository.comments(1))
    assert world.api.storage_traffic == []


def test_a_download_is_bounded_and_keeps_the_token_from_the_storage_host(world, repository):
    world.api.add_artifact(world.on_branch().run_id, "any", b"x" * 100)
    [artifact] = repository.artifacts("any")
    assert repository.download(artifact, 100) == b"x" * 100
    assert WRITE_TOKEN not in str(world.api.storage_traffic)
    with pytest.raises(DownloadTooLargeError):
        repository.download(artifact, 99)


@pytest.mark.parametrize("token", ["", "two\nlines", "schlüssel✓"])
def test_without_a_usable_token_nothing_is_sent(world, token):
    with pytest.raises(DeniedError, match="GITHUB_TOKEN"):
        Repository(Client(world.api.url, token), "acme/shop").pull(1)
    assert world.api.traffic == []
