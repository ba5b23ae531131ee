import math

import pytest
from support.github.stand_in import Fault

from ai_eval.github.acceptance import read_acceptance
from ai_eval.github.client import Client
from ai_eval.github.context import read_context
from ai_eval.github.repository import Repository


@pytest.fixture
def read(world):
    def read(trigger, commits_since=()):
        context = read_context(world.start_job(trigger))
        repository = Repository(Client(context.api_url, context.token, lambda _: None), context.repository)
        return read_acceptance(context, repository, commits_since)

    return read


@pytest.fixture
def opened(world):
    return world.on_pull(world.open_pull())


@pytest.mark.slow
def test_the_label_covers_every_run_of_its_commit(world, read, opened):
    assert not read(opened).accepted
    assert not read(world.label(1, "bug")).accepted
    assert read(world.label(1)).accepted
    assert read(world.label(1, "documentation")).accepted
    assert read(opened).accepted, "a re-run replays a payload that has no label"


@pytest.mark.slow
def test_a_later_push_needs_the_label_again(world, read, opened):
    world.label(1)
    pushed = world.push_to_pull(1)
    assert not read(pushed).accepted
    assert "Remove it and add it again" in read(pushed).note
    assert not read(world.label(1, "bug")).accepted
    world.label(1, action="unlabeled")
    world.label(1)
    assert read(pushed).accepted


@pytest.mark.slow
def test_going_back_to_a_commit_from_before_the_label_is_a_later_push(world, read, opened):
    first = world.api.pulls[1]["head"]["sha"]
    world.push_to_pull(1)
    world.label(1)
    world.api.pulls[1]["head"]["sha"] = first
    assert not read(world.on_pull(1, "synchronize")).accepted


def test_a_removed_label_does_not_count_in_a_rerun(world, read, opened):
    labeled = world.label(1)
    world.label(1, action="unlabeled")
    assert not read(labeled).accepted


@pytest.mark.slow
def test_a_pull_request_can_be_opened_with_the_label(world, read):
    world.label(world.open_pull())
    assert read(world.on_pull(1)).accepted
    assert not read(world.push_to_pull(1)).accepted


@pytest.mark.slow
def test_a_forks_branch_of_the_same_name_is_not_mistaken_for_ours(world, read, opened):
    world.on_pull(world.open_pull(branch="change-1", fork=True))
    world.label(1)
    assert read(opened).accepted


@pytest.mark.slow
def test_a_merge_queue_honours_the_label_for_those_behind_too(world, read, opened):
    assert not read(world.enqueue(1)).accepted
    world.label(1)
    ahead = world.enqueue(1)
    assert read(ahead).accepted
    behind = world.enqueue(world.open_pull(), behind=ahead)
    assert read(behind, [ahead.commit]).note.startswith("Pull request 1 in this merge group")
    assert not read(behind).accepted, "once the baseline holds the drop, there is nothing to accept"


@pytest.mark.slow
def test_a_merge_queue_ignores_a_stale_label(world, read, opened):
    world.label(1)
    world.push_to_pull(1)
    assert not read(world.enqueue(1)).accepted


def test_a_label_that_cannot_be_read_does_not_count(world, read, opened):
    labeled = world.label(1)
    world.api.faults.append(Fault("pulls", 502, times=math.inf))
    acceptance = read(labeled)
    assert not acceptance.accepted
    assert "could not be looked up" in acceptance.note
