from collections.abc import Iterator
from pathlib import Path

import pytest
from support.github.job import project, run_job
from support.github.openapi import faults_of
from support.github.tools import OPENAPI
from support.github.world import World


@pytest.fixture
def world(tmp_path: Path) -> Iterator[World]:
    """A repository on the stand-in. Whatever a test sends it, and its replies, must fit GitHub's API."""
    world = World(tmp_path)
    yield world
    world.api.close()
    assert not [each for each in world.api.storage_traffic if "Authorization" in each.headers]
    if OPENAPI.exists():
        assert not {fault for exchange in world.api.traffic for fault in faults_of(exchange)}


@pytest.fixture
def recorded(world):
    """Main's job, which has recorded a baseline."""
    world.commit(project())
    return run_job(world, world.on_branch())
