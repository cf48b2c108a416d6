"""Path shapes pass on right backends, fail on wrong ones, and are selected as they are listed."""

import shutil

import pytest

from tests.support.complete import complete_project
from tests.support.project import BIN_DIR, BUILD_DIR
from tests.support.results import load_latest

# By family: a fault, a row that it fails, and a row of that runner that it leaves alone.
FAULTS = {
    "matmul": ("tail_unread:addmm:1024", "addmm_split_k", "addmm_bias_epilogue"),
    "attention": (
        "tail_unread:_scaled_dot_product_fused_attention_overrideable:64",
        "sdpa_d72",
        "sdpa_d64",
    ),
    "convolution": ("channels_last:convolution_overrideable", "conv2d_nhwc", "conv2d_same_3x3"),
    "reduction": ("padding_wins:amax:32", "amax_inner_33", "amax_inner_32"),
    "indexing": ("duplicates_lost:scatter_add", "scatter_add_histogram", None),
    "spatial": (
        "ignored_argument:avg_pool2d:count_include_pad",
        "avg_pool2d_same_uncounted",
        "avg_pool2d_same",
    ),
    "model_patterns": (
        "tail_unwritten:gelu:256",
        "transformer_block_fragment_class_token",
        "transformer_block_fragment_encoder",
    ),
    "normalization": (
        "misaligned_input:native_layer_norm",
        "layer_norm_input_misaligned",
        "layer_norm_width_64",
    ),
    "fft": ("input_strides:_fft_c2c", "fft2_transposed", "fft2_square_16"),
    "sorting": ("unstable_sort:sort", "sort_stable_short", "sort_n32"),
    "broadcasting": ("partial_broadcast:where", "where_row_flags", "where_flat"),
    "linear_algebra": ("gapped_input:linalg_cholesky_ex", "cholesky_padded", "cholesky_n16"),
}


def shapes(project, command):
    return project.torchcts("path-shapes", *command.split())


def ids_of(project, flags, dtypes=None, backward=True):
    """The ids that `list` implies."""
    return {
        f"{row['suite']}/{call['name']}/{check}/{dtype}"
        for row in shapes(project, f"list --json {flags}").expect(0).json
        for call in row["calls"]
        for check in ["path_shape", "path_shape_backward"][: 1 + (backward and call["backward"])]
        for dtype in row["dtypes"]
        if dtypes is None or dtype in dtypes
    }


def collected(project, *arguments):
    lines = project.run("--collect-only", *arguments).expect(0).out.splitlines()
    return {line for line in lines if line.count("/") == 3}


@pytest.mark.parametrize(
    ("backend", "tiers"),
    [("cpu", "--resource-tier smoke"), ("legal", "--all-resource-tiers")],
)
def test_right_backends_pass_every_case(tmp_path, backend, tiers):
    project = complete_project(tmp_path, backend)
    results = shapes(project, f"run -q -n 2 {tiers}").expect(0).result["results"]
    assert results.keys() == ids_of(project, tiers)
    others = {c: r for c, r in results.items() if (r["status"], r["trials"]) != ("PASS", 1)}
    assert not others, {case: r.get("skip_detail") for case, r in others.items()}


def test_a_fault_fails_the_row_that_aims_at_it_in_each_family(project):
    assert FAULTS.keys() == shapes(project, "summary --json").json["by_family"].keys()
    project.use_sim(",".join(fault for fault, *_ in FAULTS.values()))
    project.claim(
        supported_dtypes={"float32": True, "complex64": True},
        capabilities={"inference": True, "channels_last": True},
    )
    aimed = {f"{family}_{row}" for family, (_, row, _) in FAULTS.items()}
    controls = {f"{family}_{row}" for family, (*_, row) in FAULTS.items() if row}
    statuses = shapes(project, f"run --case {','.join(aimed | controls)}").expect(1).statuses
    rows = {case: case.split("/")[1].split(".")[0] for case in statuses}
    assert set(rows.values()) == aimed | controls
    assert {rows[case] for case, status in statuses.items() if status != "PASS"} == aimed
    # A misread matrix is not positive definite, so the backend raises.
    others = {rows[case]: s for case, s in statuses.items() if s not in ("PASS", "FAIL")}
    assert others == {"linear_algebra_cholesky_padded": "ERROR"}


def test_a_fault_in_a_gradient_fails_a_heavy_case_that_reruns_by_its_id(project):
    project.use_sim("wrong_value:avg_pool2d_backward")
    project.claim(capabilities={"inference": True, "training": True})
    done = shapes(project, "run --case spatial_avg_pool2d_plane_66049").expect(1)
    forward, backward = sorted(done.statuses)
    assert (done.statuses[forward], done.statuses[backward]) == ("PASS", "FAIL")
    assert f"'{backward}#s0'" in done.out
    (failure,) = done.result["results"][backward]["failures"]
    (again,) = project.run(f"{backward}#s0").expect(1).result["results"][backward]["failures"]
    # How far shrinking gets in its time depends on the machine.
    assert again | {"diagnosis": None} == failure | {"diagnosis": None}


@pytest.mark.parametrize(
    ("device", "flags"),
    [
        ("sim", "--family matmul --level 8 -q"),
        ("cpu", "--resource-tier heavy --level 8 --subprocess-per-shape -q"),
        ("cpu", "--level 8 --subprocess-per-shape -q"),
        ("cpu", "--all-resource-tiers --level 8 --subprocess-per-shape -q"),
    ],
)
def test_the_examples_of_torchcts(project, device, flags):
    # A process for each case is slow, and few rows are of bool.
    dtype = "bool" if "--subprocess-per-shape" in flags else "float32"
    project.use_sim()
    project.claim(supported_dtypes={dtype: True})
    statuses = shapes(project, f"run --device {device} {flags}").expect(0).statuses
    selectors = flags.split("--level")[0]
    assert statuses == dict.fromkeys(ids_of(project, selectors, [dtype], backward=False), "PASS")


def test_each_shape_gets_a_process_of_its_own(project):
    (project.folder / "counted.py").write_text(
        "import os, torch, torchcts_sim\n"
        "def prod(x, dim, keepdim=False, dtype=None):\n"
        "    print(os.getpid(), file=open('pids', 'a'), flush=True)\n"
        "    return x.cpu().prod(dim).to(x.device)\n"
        "library = torch.library.Library('aten', 'IMPL')\n"
        "library.impl('prod.dim_int', prod, 'PrivateUse1')\n".replace(
            "'pids'", repr(str(project.folder / "pids"))
        )
    )
    project.claim(device_name="sim", backend_import="counted")
    rows = "reduction_prod_inner_3,reduction_prod_inner_33"
    shapes(project, f"run --case {rows} --subprocess-per-shape --output-dir out").expect(0)
    assert len(set((project.folder / "pids").read_text().split())) == 2
    assert len(load_latest(project.folder / "out")["results"]) == 2


def test_run_has_the_default_tiers_and_narrows_only_path_shapes(project):
    project.claim(semantic_level=8, capabilities={"inference": True, "channels_last": True})
    default = ids_of(project, "", ["float32"], backward=False)
    assert collected(project, "-k", "path_shape") == default
    assert collected(project, "-k", "model_patterns") == {c for c in default if "workloads/" in c}
    narrowed = collected(project, "--path-shape-family=sorting", "--path-shape-resource-tier=heavy")
    heavy = ids_of(project, "--family sorting --resource-tier heavy", ["float32"])
    assert {case for case in narrowed if "/path_shape" in case} == heavy
    assert "opinfo/sin/forward/float32" in narrowed


def test_skip_ops_leaves_out_one_step_of_a_pattern(project):
    project.claim(skip_ops=["nn.functional.layer_norm"])
    statuses = shapes(project, "run --case model_patterns_residual_norm_basic").expect(0).statuses
    assert sorted(case.split("/")[1].split(".")[1] for case in statuses) == ["gain", "residual"]


def test_an_edited_corpus_refreshes_the_catalog_and_its_faults_name_their_row(project):
    install = project.folder / "install"
    shutil.copytree(BIN_DIR, install / "bin")
    shutil.copytree(BUILD_DIR / "lib", install / "lib", ignore=shutil.ignore_patterns("*.a"))
    shutil.copytree(BUILD_DIR / "share", install / "share", symlinks=True)
    contracts = install / "share/torchcts/contracts"
    contracts.unlink()
    shutil.copytree(BUILD_DIR / "share/torchcts/contracts", contracts)
    project.program = install / "bin/torchcts"
    project.claim(supported_dtypes={"bool": True})
    shapes(project, "run --case sorting_sort_flags").expect(0)

    path = contracts / "path_shapes/sorting.jsonc"
    row = '["flags", [3], 150, "a stable partition", {'
    edited = '["renamed", [], 150, "a vector", {"layout": "self=transposed", '
    path.write_text(path.read_text().replace(row, edited))
    out = shapes(project, "run --case sorting_sort_renamed").expect(1).out
    assert 'sorting.jsonc: group 1, row "renamed": the layout transposed changes nothing' in out
