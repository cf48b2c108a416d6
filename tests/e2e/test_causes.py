"""From a failure to its cause and its script."""

import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bench import mutation
from tests.support.backends import use_native_sim
from tests.support.causes import causes_of, names
from tests.support.project import forward
from tests.support.reproducers import find_flaws, play, reproduce

SIN = forward("sin")

# A fault for each kind of need and of script, with words of the need. `./dev bench repro` has all.
NEEDS = {
    "wrong_value:cumsum.default": "",
    "wrong_dtype:sigmoid.default": "",
    "missing:erf.default": "",
    "segfault:cos.default": "",
    "fallback:exp.default": "",
    "missing_check:mm.default": "",
    "stray_write:sqrt.out": "",
    "view_copied:diagonal.default": "",
    "ignores_seed:normal_.default": "",
    "float64_as_float32:exp.default": "",
    "input_offset:index_select.default:index": "when `index` has a storage offset",
    "expanded_input:bmm.default:mat2": "when `mat2` is expanded",
    "conj_bit:mm.default:mat2": "when `mat2` is a conj view",
    "out_not_resized:log.out": "when `out` has to be resized",
    "aliased_out:sub.out": "is the same tensor as",
    "long_axis:_softmax.default:first": "above 65,536 elements along axis 0",
    "high_rank:flip.default:5": "above rank 5",
    "list_limit:cat.default:64": "with more than 64 tensors in a list",
    "empty_input:_log_softmax.default": "is empty",
    "nan_dropped:amin.default:self": "when `self` holds NaN",
    "negative_dim:cumsum.default:dim": "when `dim` is negative",
    "stale_scalar:leaky_relu.default:negative_slope": "after a call with other arguments",
}

# Its error would end a docstring, and then run.
RUDE_BACKEND = r'''
import torch, torchcts_sim

def sin(x):
    raise RuntimeError('"""; open("ran", "w") # \\ \x1b[31m $DEVICE ``` <b>\n# heading')

library = torch.library.Library("aten", "IMPL")
library.impl("sin", sin, "PrivateUse1")
'''


@pytest.fixture(scope="module")
def reproducers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproducers")
    verdicts, _ = mutation.hunt(NEEDS)
    folders = [folder / str(i) for i in range(len(NEEDS))]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(reproduce, folders, NEEDS, [verdicts[f].case for f in NEEDS]))
    find_flaws(folder, found)
    return {one.fault: one for one in found}


@pytest.mark.parametrize("fault", NEEDS)
def test_a_script_fails_just_while_its_fault_is_on_and_says_what_it_needs(fault, reproducers):
    one = reproducers[fault]
    assert one.flaw == "", one.script
    assert NEEDS[fault] in one.needs if NEEDS[fault] else one.needs == "", one.script
    assert one.overload.startswith("aten::" + fault.split(":")[1].partition(".")[0])


def test_calls_across_devices_are_not_blamed_for_a_scenario(tmp_path):
    one = reproduce(
        tmp_path / "run", "runtime:autocast_ignored", "training/autocast/casts/bfloat16"
    )
    find_flaws(tmp_path, [one])
    assert (one.flaw, one.overload) == ("", None), one.script


def test_no_script_is_given_that_could_not_seed_the_device(project):
    case = "rng/normal_.default/seed/float32"
    claims = {"semantic_level": 8, "capabilities": {"inference": True, "rng": True}}
    backend = use_native_sim(project, "ignores_seed:normal_.default", **claims)
    project.run(case, *backend).expect(1)
    assert f"torchcts run {case}" in project.torchcts("repro", case, *backend).expect(1).err


def test_failures_are_grouped_under_the_operator_beneath_and_ranked(project):
    faults = ["wrong_value:mm", "segfault:cos", "missing:erf", "input_offset:index_select:index"]
    project.use_sim(",".join(faults))
    project.claim(semantic_level=8)
    operators = ["mm", "matmul", "tensordot", "cos", "erf", "sin"]
    offset = "strides/index_select/offset/float32"
    done = project.run(*map(forward, operators), offset).expect(1)
    causes = causes_of(project)
    assert [(cause.cases, cause.title) for cause in causes if cause.supported] == [
        (3, "mm gives wrong values in float32"),
        (1, "cos crashes in float32"),
        (1, "index_select gives wrong values in float32, only when `index` has a storage offset"),
    ]
    assert [c.title for c in causes if not c.supported] == ["erf is not implemented in float32"]
    assert all(any(names(cause, fault) for cause in causes) for fault in faults)
    assert done.out.rindex("3  mm gives wrong values") < done.out.rindex("\nFailures")
    diagnosis = done.result["results"][forward("tensordot")]["failures"][0]["diagnosis"]
    assert (diagnosis["overload"], diagnosis["complete"]) == ("aten::mm", True)
    assert done.statuses[SIN] == "PASS"


def test_a_trial_with_an_earlier_call_is_charged_to_the_operator_beneath(project):
    backend = use_native_sim(project, "missing:erf,stale_strides:exp2:self", semantic_level=8)
    cases = [
        "operators/special.ndtr/repeat/float32",
        "generated/special_exp2.default/arguments/float32",
    ]
    project.run(*cases, *backend).expect(1)
    assert [cause.title for cause in causes_of(project)] == [
        "erf is not implemented in float32",
        "exp2 gives wrong values in float32, only after a call with other arguments",
    ]


def test_a_script_is_a_file_for_python_and_needs_no_backend_to_be_written(project):
    project.use_sim("wrong_value:sin")
    project.run(SIN).expect(1)
    (project.folder / "manifest.json").unlink()
    project.torchcts("repro", SIN, "-o", "bug.py", "--python", "/no/such/python").expect(0)
    os.mkfifo(project.folder / "pipe")
    assert "not a plain file" in project.torchcts("repro", SIN, "-o", "pipe").expect(1).err
    assert project.torchcts("repro", SIN).out == (project.folder / "bug.py").read_text()

    def exit_code(fault):
        environment = {**project.environment, "TORCHCTS_SIM_FAULTS": fault}
        return subprocess.call([sys.executable, project.folder / "bug.py"], env=environment)

    assert (exit_code("wrong_value:sin"), exit_code("")) == (1, 0)
    assert "not among that run's failures" in project.torchcts("repro", "opinfo/cos").expect(1).err


def test_what_a_run_left_unshrunk_is_shrunk_when_its_script_is_asked_for(project):
    project.use_sim("input_offset:index_select:index")
    case = "strides/index_select/offset/float32"
    done = project.run(case, "--shrink-time", "0").expect(1)
    assert not done.result["results"][case]["failures"][0]["diagnosis"]["complete"]
    assert "storage offset" not in project.torchcts("repro", case, "--shrink-time", "0").out
    assert "`index` has a storage offset" in project.torchcts("repro", case).expect(0).out


def test_a_labs_run_gives_its_scripts(project, lab):
    project.use_sim("wrong_value:sin")
    lab.daemon()
    lab.worker("sim", "torchcts_sim")
    run = lab.run(SIN).expect(1).result["metadata"]["run_id"]
    script = lab.ask("repro", SIN, "--run", run, "--results-dir", "elsewhere").expect(0).out
    assert play(project.folder, [("wrong_value:sin", script), ("", script)])[0] == [1, 0]


def test_a_backends_message_stays_text(project):
    (project.folder / "rude.py").write_text(RUDE_BACKEND)
    project.claim(device_name="sim", backend_import="rude")
    done = project.run(SIN).expect(1)
    script = project.torchcts("repro", SIN).expect(0).out
    assert 'open("ran", "w") # \\ ?[31m $DEVICE' in ast.get_docstring(ast.parse(script))
    assert "\x1b" not in done.out
    (cause,) = causes_of(project)
    assert cause.title == "sin raises in float32"
