import pytest
from support.drift import Repository


@pytest.fixture
def repository(project, server):
    return Repository(project, server)
