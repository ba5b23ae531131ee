"""What we assume of GitHub, against what it publishes."""

import json

import msgspec
import pytest
from support.github.openapi import faults_of
from support.github.stand_in import Exchange
from support.github.tools import OPENAPI, WEBHOOK_EXAMPLES, data_file

from ai_eval.github.context import Event

VERSION = {"X-GitHub-Api-Version": "2022-11-28"}


@pytest.mark.parametrize(
    ("path", "query", "reply", "fault"),
    [
        ("actions/baselines", {}, {}, "is not in GitHub's API"),
        ("actions/artifacts", {"branch": "main"}, {}, "the parameter branch is unknown"),
        ("actions/artifacts", {}, {"artifacts": [{"event": "push"}]}, "reply.artifacts[].event is unknown"),
        ("actions/runs/1", {}, {"id": "1"}, "reply.id: '1' is not of type 'integer'"),
    ],
)
def test_the_check_of_the_stand_ins_traffic_catches_drift(path, query, reply, fault):
    data_file(OPENAPI)
    [found] = faults_of(Exchange("GET", f"/repos/acme/shop/{path}", query, VERSION, b"", 200, reply))
    assert found.endswith(fault)


@pytest.mark.parametrize("name", ["pull_request", "merge_group", "workflow_run", "push", "workflow_dispatch"])
def test_githubs_own_sample_payloads_are_read(name):
    webhooks = json.loads(data_file(WEBHOOK_EXAMPLES).read_bytes())
    [examples] = [each["examples"] for each in webhooks if each["name"] == name]
    assert examples
    for example in examples:
        event = msgspec.json.decode(json.dumps(example), type=Event)
        assert event.repository.default_branch == example["repository"].get("default_branch")
        assert getattr(event, name, True) is not None
