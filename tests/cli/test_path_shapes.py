"""The path-shapes commands that only read the corpus."""

import re
import shutil

import pytest

from tests.support.project import ROOT

RUNNERS = {
    "matmul": "mm bmm matmul addmm linear",
    "attention": "sdpa",
    "convolution": "conv1d conv2d conv3d conv_transpose2d",
    "reduction": "sum mean amax argmax prod",
    "indexing": "index_select gather scatter_add scatter_reduce take masked_select",
    "spatial": "avg_pool2d max_pool2d adaptive_avg_pool2d interpolate",
    "model_patterns": "vision_block transformer_block_fragment patch_embedding "
    "depthwise_separable residual_norm",
    "normalization": "layer_norm group_norm batch_norm",
    "fft": "rfft irfft fft fft2",
    "sorting": "sort topk kthvalue",
    "broadcasting": "where add mul masked_fill",
    "linear_algebra": "solve cholesky qr eigh svdvals",
}
# The values that TorchCTS's manual names.
DOCUMENTED = {
    "resource_tier": "smoke standard heavy stress",
    "cost_class": "tiny small medium large",
    "dtype_group": "float integer bool complex",
    "model_role": "attention_kernel_selection vision_convolution transformer_norm batch_norm "
    "decode_or_tile_boundary",
    "category": "path_shape algorithmic_shape resource_boundary layout_path_shape",
}
FIELDS = """case_id runner family suite semantic_level level_reason categories resource_tier
cost_class dtype dtype_group model_role branch_intent device_expectation shape reference
source_note limits covers layout stride_mode"""


def shapes(project, command):
    return project.torchcts("path-shapes", *command.split())


def listed(project, flags=""):
    return shapes(project, f"list --json {flags}").expect(0).json


@pytest.fixture
def edit(project):
    """Replaces text in a copy of the corpus, which is at ./corpus."""
    folder = shutil.copytree(ROOT / "contracts/path_shapes", project.folder / "corpus")

    def replace(name, old, new):
        path = folder / f"{name}.jsonc"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    return replace


@pytest.mark.parametrize(
    "command",
    ["validate", "validate --strict-budget --enforce-targets", "summary", "budget --check"],
)
def test_the_corpus_meets_its_budget(project, command):
    done = shapes(project, command).expect(0)
    assert re.match(r"1\d\d\d path shapes, of which \d+ run by default", done.out)
    assert not done.err


def test_every_documented_name_has_rows(project):
    summary = shapes(project, "summary --json").expect(0).json
    assert summary["case_count"] >= 1320
    runners = {f"{family}.{name}" for family, names in RUNNERS.items() for name in names.split()}
    assert summary["by_runner"].keys() == runners
    for key, names in DOCUMENTED.items():
        assert summary[f"by_{key}"].keys() >= set(names.split())
    assert {row["runner"] for row in listed(project, "--resource-tier smoke")} == runners


def test_list_gives_whole_rows(project):
    rows = listed(project, "--all-resource-tiers")
    assert all(row.keys() >= set(FIELDS.split()) for row in rows)
    assert all(re.fullmatch("[a-z0-9][a-z0-9_]*", row["case_id"]) for row in rows)
    (row,) = listed(project, "--case matmul_mm_m65537")
    assert row["shape"] == {"m": 65537, "k": 4, "n": 4}
    assert (row["resource_tier"], row["semantic_level"], row["covers"]) == (
        "heavy",
        8,
        ["aten::mm"],
    )
    assert row["limits"] == {"max_tensor_mb": 2, "max_workspace_mb": 3}

    lines = shapes(project, "list --family matmul").expect(0).out.splitlines()
    default = [r for r in rows if r["resource_tier"] in ("smoke", "standard")]
    assert listed(project) == default
    wanted = [row["case_id"] for row in default if row["family"] == "matmul"]
    assert [line.split()[0] for line in lines[1:]] == wanted


@pytest.mark.parametrize(
    ("flag", "field", "values"),
    [
        ("family", "family", "fft sorting spatial"),
        ("runner", "runner", "fft.rfft matmul.mm reduction.sum"),
        ("cost-class", "cost_class", "small medium large"),
        ("dtype-group", "dtype_group", "bool integer complex"),
        ("model-role", "model_role", "batch_norm masking ranking"),
        ("category", "categories", "fft_path_shape resource_boundary layout_path_shape"),
        ("case", "case_id", "fft_fft_n64 fft_fft_n8191 sorting_sort_n33"),
    ],
)
def test_a_selector_takes_its_values_in_any_spelling(project, flag, field, values):
    a, b, c = names = values.split()
    wanted = [
        row
        for row in listed(project, "--all-resource-tiers")
        if set(names) & (set(row[field]) if field == "categories" else {row[field]})
    ]
    assert len(wanted) >= 3
    for flags in (f"--{flag} {a},{b}+{c.upper()}", f"--{flag} {a}+{b} --path-shape-{flag}={c}"):
        assert listed(project, f"--all-resource-tiers {flags}") == wanted


def test_selectors_narrow_each_other(project):
    rows = listed(project, "--family fft,sorting --resource-tier stress --dtype-group complex")
    assert [row["case_id"] for row in rows] == ["fft_fft_n2097152"]
    nothing = "list --family fft --dtype-group bool"
    assert "No path shape" in shapes(project, nothing).expect(0).out
    assert "match no path shape" in shapes(project, f"{nothing} --require-cases").expect(1).err


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("list --family matmull", 2, 'did you mean "matmul"?'),
        ("list --runner rfft", 2, 'did you mean "fft.rfft"?'),
        ("list --resource-tier enormous", 2, "allowed: heavy, smoke, standard, stress"),
        ("list --family fft,", 2, 'family ""'),
        ("list --case fft_fft_n64x", 2, 'did you mean "fft_fft_n64"?'),
        ("list --case nothing", 2, "has them all"),
        ("list --famly fft", 2, "did you mean --family?"),
        ("budget --strict-budget --no-strict-budget", 2, "excludes"),
        ("validate --corpus nowhere", 1, "nowhere/corpus.jsonc: it cannot be read"),
        ("run --cost-class tinny", 4, 'did you mean "tiny"?'),
        ("run --level 9", 4, "--level"),
        ("run --nf", 4, "pytest flag"),
    ],
)
def test_bad_usage(project, command, code, message):
    assert message in shapes(project, command).expect(code).err


def test_each_malformed_row_is_named_with_its_file(project, edit):
    edit("fft", '["n81", [3], 81,', '["n81", [3], -81,')
    edit("spatial", '"bicubic", "four', '"cubic", "four')
    done = shapes(project, "validate --json --corpus corpus").expect(1)
    first, second = done.json["errors"]
    assert first.startswith('corpus/spatial.jsonc: group 4, row "bicubic_grid": ')
    assert second.startswith('corpus/fft.jsonc: group 1, row "n81": the sizes [3,-81] must be')
    assert first in shapes(project, "list --corpus corpus").expect(1).err


@pytest.mark.parametrize(
    ("old", "new", "lenient", "strict", "message"),
    [
        ('"baseline": 18953', '"baseline": 9000', "validate", "validate --strict-budget", "5%"),
        ('"total_percent": 10', '"total_percent": 6', "budget --no-strict-budget", "budget", "6%"),
        ('"heavy_target": 70', '"heavy_target": 90', "summary", "summary --enforce-targets", "90"),
        ('"heavy_target": 70', '"heavy_target": 60', "budget", "budget --check", "add up"),
        ('"default_max": 160', '"default_max": 140', None, "summary", "over the maximum of 140"),
    ],
)
def test_the_budget_fails_what_breaks_it(project, edit, old, new, lenient, strict, message):
    edit("corpus", old, new)
    assert message in shapes(project, f"{strict} --corpus corpus").expect(1).err
    if lenient:
        shapes(project, f"{lenient} --corpus corpus").expect(0)
