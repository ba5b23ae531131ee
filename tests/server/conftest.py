import pytest
from support.dashboard import ENCRYPTION, GEOGRAPHY, KEY, geographer, in_process


@pytest.fixture
def dashboard(tmp_path, library):
    """An empty one. It shares its store with the command line of `project`."""
    with in_process(tmp_path / ".ai-eval", **ENCRYPTION) as client:
        yield client


@pytest.fixture
def stocked(dashboard, server):
    """With the endpoint `staging` and the suite `geography`."""
    server.answer = geographer
    dashboard.post("/endpoints", name="staging", base_url=server.url, key=KEY)
    dashboard.store(GEOGRAPHY)
    return dashboard
