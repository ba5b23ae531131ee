"""A suite that is stored in the dashboard gets nothing of the config's `env_file`."""

import pytest
from support.dashboard import GEOGRAPHY, geographer, served

pytestmark = pytest.mark.slow


def test_a_stored_suite_runs_without_the_file_being_read(project, server):
    project.write("ai-eval.toml", 'env_file = ".env"')
    project.write(".env", 'APP_KEY="reading this line would stop the run\n')
    server.answer = geographer
    with served(project) as client:
        client.post("/endpoints", name="staging", base_url=server.url)
        client.store(GEOGRAPHY)
        assert client.run()["state"] == "pass"
