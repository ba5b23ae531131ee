"""The Action's install step, on real environments, with tiny packages in place of the real ones."""

import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.github.tools import ROOT, program
from support.github.world import BASE_ENVIRONMENT, write_files

pytestmark = pytest.mark.slow

BACKEND = """
import shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("ai_eval_action-1.0-py3-none-any.whl", wheel_directory)
    return "ai_eval_action-1.0-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
LIST = "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"


def wheel_files(name, version, needs=""):
    info = f"{name}-{version}.dist-info"
    requirement = f"Requires-Dist: {needs}\n" if needs else ""
    return {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirement}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "".join(f"{info}/{file},,\n" for file in ("METADATA", "WHEEL", "RECORD")),
    }


def write_wheel(folder, name, version, needs=""):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in wheel_files(name, version, needs).items():
            wheel.writestr(path, text)


@dataclass
class Machine:
    """A runner whose project has a `.venv`. The Action needs `judge`, which needs `chain`."""

    folder: Path
    path: str

    def __post_init__(self):
        self.venv = self.folder / "workspace/.venv"
        self.action = self.folder / "_actions/ai-eval-action"
        write_files(self.action, {"backend.py": BACKEND, "pyproject.toml": PYPROJECT})
        shutil.copytree(ROOT / "action", self.action / "action")
        write_wheel(self.action, "ai_eval_action", "1.0", "judge")
        for package in [("judge", "1.0", "chain>=1"), ("judge", "2.0", "chain>=2"), ("chain", "2.0")]:
            write_wheel(self.folder / "wheels", *package)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.venv], check=True)
        write_files(self.folder, {"workspace/service/README.md": "", "uv.toml": "no-index = true\n"})

    def has(self, name, version):
        write_files(next(self.venv.glob("lib/*/site-packages")), wheel_files(name, version))

    def install(self, **variables):
        (self.folder / "output").write_text("")
        wheels = str(self.folder / "wheels")
        environment = {
            **BASE_ENVIRONMENT,
            **{"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "PIP_CONFIG_FILE": os.devnull},
            **{"UV_OFFLINE": "1", "UV_FIND_LINKS": wheels, "UV_CONFIG_FILE": str(self.folder / "uv.toml")},
            "PATH": self.path,
            "AI_EVAL_FOLDER": "service",
            "UV_CACHE_DIR": str(self.folder / "cache"),
            "GITHUB_WORKSPACE": str(self.folder / "workspace"),
            "GITHUB_OUTPUT": str(self.folder / "output"),
            "HOME": str(self.folder),
            **variables,
        }
        command = [sys.executable, self.action / "action/install.py"]
        cwd = self.folder / "workspace"
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        self.outputs = dict(line.split("=", 1) for line in (self.folder / "output").read_text().splitlines())
        return done

    def packages(self):
        listed = subprocess.check_output([self.venv / "bin/python", "-I", "-c", LIST], text=True)
        return set(listed.split())


@pytest.fixture(params=["pip", "uv"])
def machine(request, tmp_path):
    if request.param == "uv":
        return Machine(tmp_path, f"{Path(program('uv')).parent}{os.pathsep}{os.defpath}")
    return Machine(tmp_path, path="")


def test_the_projects_versions_are_kept_when_they_can_be(machine):
    machine.has("chain", "1.0")
    done = machine.install()
    assert done.returncode == 0, done.stderr
    assert {"ai_eval_action==1.0", "judge==1.0", "chain==1.0"} <= machine.packages()
    assert machine.outputs == {"python": str(machine.venv / "bin/python"), "note": ""}
    assert any(each.startswith("pip==") for each in machine.packages()) == (not machine.path)


@pytest.mark.parametrize("machine", ["uv"], indirect=True)
def test_a_version_that_had_to_change_is_announced(machine):
    machine.has("chain", "0.3")
    done = machine.install()
    assert done.returncode == 0, done.stderr
    assert "changed `chain` from 0.3 to 2.0" in machine.outputs["note"]
    assert "::warning title=AI eval::Installing ai-eval changed" in done.stdout


def test_a_conda_environment_is_found_where_the_job_or_its_login_shell_activates_it(tmp_path):
    machine = Machine(tmp_path, path=os.defpath)
    machine.has("ai_eval_action", "0.9")
    conda = machine.venv.rename(tmp_path / "conda environment")

    def uses_conda(**variables):
        assert machine.install(**variables).returncode == 0
        return machine.outputs["python"] == str(conda / "bin/python")

    assert uses_conda(CONDA_PREFIX=str(conda))
    assert not uses_conda()
    write_files(tmp_path, {".bash_profile": f"set -eu; echo Welcome; export CONDA_PREFIX='{conda}'"})
    assert uses_conda()
    assert not uses_conda(pythonLocation="/opt/python"), "actions/setup-python has chosen another"
    (conda / "condabin").mkdir()
    assert not uses_conda(), "the base environment is conda's own"


def test_the_projects_own_ai_eval_is_used(tmp_path):
    machine = Machine(tmp_path, path="")
    machine.has("ai_eval_action", "0.9")
    assert "Using ai-eval 0.9" in machine.install().stdout
    assert machine.packages() == {"ai_eval_action==0.9"}


@pytest.mark.parametrize("machine", ["uv"], indirect=True)
def test_an_earlier_jobs_copy_is_replaced_and_an_unused_pin_pointed_out(machine):
    machine.install()
    write_files(machine.folder, {"workspace/service/uv.lock": 'name = "ai-eval-action"\n'})
    assert "Installing ai-eval" in machine.install().stdout
    assert "`uv.lock` names `ai-eval-action`" in machine.outputs["note"]


@pytest.mark.parametrize("machine", ["uv"], indirect=True)
def test_an_install_that_cannot_work_fails_the_step(machine):
    shutil.rmtree(machine.folder / "wheels")
    done = machine.install()
    assert (done.returncode, machine.outputs) == (2, {})
    assert "::error title=AI eval::ai-eval could not be installed" in done.stdout
