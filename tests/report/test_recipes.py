"""action.yml, and the recipes in docs/ci.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from snnaudit.report.folder import REPORT_FILES
from tests.conftest import ROOT
from tests.fairness import synthetic

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = ACTION["runs"]["steps"]
GUIDE = (ROOT / "docs" / "ci.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"```yaml\n(.*?)```", GUIDE, re.S)

needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def run_action(folder, **inputs):
    """Run the action's audit step as the runner does, and return its exit code and outputs."""
    step = next(step for step in STEPS if step.get("id") == "audit")
    given = {name: entry["default"] for name, entry in ACTION["inputs"].items()} | inputs
    variables = {
        name: given[re.search(r"inputs\.(\w+)", value)[1]] for name, value in step["env"].items()
    }
    variables |= {
        "RUNNER_TEMP": str(folder),
        "GITHUB_OUTPUT": str(folder / "outputs"),
        "GITHUB_STEP_SUMMARY": str(folder / "job.md"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True)
    return done.returncode, (folder / "outputs").read_text().strip()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_action_and_the_workflows(tmp_path):
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    for number, recipe in enumerate(recipe for recipe in RECIPES if "runs-on" in recipe):
        local = recipe.replace("your-org/snnaudit@main", "./")
        (workflows / f"recipe{number}.yml").write_text(local)
    # actionlint reads an action's inputs but not its steps, so these become a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": STEPS}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"audit": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    assert len(list(workflows.iterdir())) == 3
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_no_recipe_publishes_the_predictions():
    gitlab = yaml.safe_load(RECIPES[-1])["fairness"]["artifacts"]
    paths = [*STEPS[-1]["with"]["path"].splitlines(), *gitlab["paths"], gitlab["reports"]["junit"]]
    assert {Path(path).name for path in paths} == set(REPORT_FILES) - {"predictions.parquet"}


@needs_bash
def test_the_action_passes_its_inputs_on_as_text(tmp_path):
    stand_in = tmp_path / "snnaudit" / "bin" / "snnaudit"
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text("#!/bin/sh\nprintf '%s\\n' \"$@\" > arguments\nexit 2\n")
    stand_in.chmod(0o755)
    outcome = run_action(tmp_path, model="$(touch x) *.pt", data="my faces\n\n`id`\n")
    assert outcome == (2, "verdict=error")
    assert (tmp_path / "arguments").read_text().splitlines() == [
        "check",
        "--out=snnaudit-report",
        "--data=my faces",
        "--data=`id`",
        "--",
        "$(touch x) *.pt",
    ]


@needs_bash
def test_the_action_installs_the_models_packages_beside_snnaudit(tmp_path):
    pip = tmp_path / "snnaudit" / "bin" / "pip"
    pip.parent.mkdir(parents=True)
    for program in (pip, pip.with_name("snnaudit")):
        program.write_text('#!/bin/sh\ncat "$4"\n')
        program.chmod(0o755)
    script = next(step["run"] for step in STEPS if "PACKAGES" in step.get("env", ()))
    variables = os.environ | {"RUNNER_TEMP": str(tmp_path), "PACKAGES": "snntorch>=1\n$(id)"}
    asked = subprocess.check_output(["bash", "-ec", script], env=variables, text=True)
    assert asked == "snntorch>=1\n$(id)\n"


@needs_bash
@pytest.mark.slow
def test_the_action_fails_the_job_for_a_biased_model(tmp_path):
    table = synthetic.predict(synthetic.samples(500), {None: 0.95, "Black": 0.6})
    table.to_csv(tmp_path / "from chip.csv", index=False)
    arguments = "--predictions=from chip.csv\n--attribute=race"
    assert run_action(tmp_path, arguments=arguments) == (1, "verdict=fail")
    assert "FAIL" in (tmp_path / "job.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_pytest_recipe_passes_a_fair_model():
    recipe = re.search(r"```python\n(.*?)```", GUIDE, re.S)[1]
    recipe = recipe.replace("models/candidate.pt", f"{ROOT}/sample_checkpoints/sketch-fair.pt")
    names = {}
    exec(recipe.replace("data/fairface", "sketch"), names)
    names["test_the_model_is_fair_on_spinnaker"]()
