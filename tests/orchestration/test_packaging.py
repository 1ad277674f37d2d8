"""An installed Stillery runs the main job outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def call(*command, cwd=None):
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(origin, model, tmp_path):
    requirement = f"git+{REPOSITORY.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    call(python, "-m", "pip", "install", "--no-deps", requirement)
    # Borrow the dependencies, which are several gigabytes.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    assert str(packages) in call(python, "-c", "import stillery; print(stillery)", cwd=tmp_path)
    call(python, "-m", "stillery.demo", "archive", cwd=tmp_path)
    arguments = ("run", "archive", "--store", "store", "--model", model, "--json")
    report = json.loads(call(python.with_name("stillery"), *arguments, cwd=tmp_path))
    assert report["extracted"] == len(list(tmp_path.glob("archive/*/*/*/*.jpg"))) > 100
    assert "June" in Path(report["site"]).read_text()
