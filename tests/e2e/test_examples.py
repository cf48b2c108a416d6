"""The commands that TorchCTS's documentation shows, with sim as the device.

Its `path-shapes run` examples are in test_path_shape_runs.py.
"""

import shlex

import pytest

from tests.support.complete import BELOW_THE_LARGE_TIER

SMOKE = "init --template smoke --non-interactive"
# Each with words of its output.
EXAMPLES = {
    "check-manifest": "manifest.py",
    "run": "passed",
    "run --device sim --level 1 --report-skips": "passed",
    "run --device sim --level 2 --dtype torch.float32 --report-skips": "passed",
    "run --device sim --level 2 --dtype torch.float32 --report-skips -k matmul": "passed",
    "run --device sim --level 4 --dtype torch.float32 --suite generated": "passed",
    "run --device sim --level 4 --dtype torch.float32 --suite generated --report-skips": "passed",
    "run --device sim --level 8 --report-skips --results-dir results": "passed",
    "report": "Validator Scorecard for sim",
    "show-skips": "semantic_level_gt_requested",
    "show-skips --device sim --level 4 --dtype torch.float32": "capability_not_declared",
    "show-skips --device sim --level-range 3:5 --dtype torch.bfloat16": "out_of_range",
    "path-shapes validate": "",
    "path-shapes validate --strict-budget --enforce-targets": "",
    "path-shapes list --family matmul": "matmul_addmm_split_k",
}


def test_a_backends_first_day(project):
    (project.folder / "manifest.json").unlink()
    project.torchcts(*SMOKE.split()).expect(0)
    with (project.folder / "manifest.py").open("a") as manifest:
        manifest.write("manifest.update(device_name='sim', backend_import='torchcts_sim')\n")
    for command, words in EXAMPLES.items():
        more = [*BELOW_THE_LARGE_TIER, "-n", "2"] if "--level 8" in command else []
        done = project.torchcts(*shlex.split(command), *more).expect(0)
        assert done.out and words in done.out, command


@pytest.mark.parametrize("command", ["init", "sync-opinfo --dtype bool"])
def test_a_command_that_needs_no_manifest(project, command):
    (project.folder / "manifest.json").unlink()
    assert project.torchcts(*command.split()).expect(0).out
