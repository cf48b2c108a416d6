import hashlib
import json
import os
from pathlib import Path

import torch

from tests.support.project import ROOT, forward
from tools.contracts import EVIDENCE, processor, read_whole

PACKAGED = ROOT / "contracts/pytorch"
# Of a contract's entries. PyTorch has other kernels for some operators on some processors.
SHARE_BY_PROCESSOR = 0.02


def test_a_pytorch_with_no_contract_fails_closed_until_one_is_collected(project):
    project.torchcts("prepare").expect(0)
    shared = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "torchcts")
    shared = Path(os.environ.get("TORCHCTS_CACHE_DIR", shared))
    cache = project.folder / "cache"
    cache.mkdir()
    for name in ("corpus", "catalogs"):
        (cache / name).symlink_to(shared / name)
    project.environment.update(TORCHCTS_CACHE_DIR=str(cache), TORCHCTS_CONTRACT_DIR=str(cache))
    assert "`torchcts contracts collect`" in project.run(forward("sin")).expect(2).err
    assert "contracts collect" in project.torchcts("doctor").expect(1).out

    project.torchcts("contracts", "collect").expect(0)
    (collected,) = cache.glob("contracts/*/*.json")
    mine, packaged = (
        set(p.read_text().splitlines()) for p in (collected, PACKAGED / collected.name)
    )
    facts = json.loads((EVIDENCE / collected.name).read_text())
    share = 0 if facts["processor"] == processor() else SHARE_BY_PROCESSOR
    assert len(mine ^ packaged) <= share * len(packaged), f"./dev contracts: {mine ^ packaged}"

    # A failed probe and one of CPU's own bugs, so that there is every kind of artifact.
    project.use_sim()
    project.claim(capabilities={"inference": True, "sparse": True})
    junit = project.results_dir / "junit.xml"
    done = project.run("strides/take_along_dim/strided/float32", "--junitxml", junit).expect(0)
    assert "locally collected contract" in done.out
    assert done.result["metadata"]["contract_source"] == "local"
    assert 'name="contract_source" value="local"' in junit.read_text()
    for pattern in ("*_report.md", "*_runlog.txt"):
        assert "locally collected contract" in project.artifact(pattern).read_text()
    for pattern in ("*_probe_failures_*", "*_oracle_failures_*"):
        assert '"contract_source":"local"' in project.artifact(pattern).read_text()

    del project.environment["TORCHCTS_CONTRACT_DIR"]
    assert project.run(forward("sin")).expect(0).result["metadata"]["contract_source"] == "packaged"


def test_diff_shows_what_was_added_removed_and_changed(project):
    contract = json.loads((PACKAGED / f"{torch.__version__}.json").read_text())
    keys, dtypes = contract["keys"], contract["dtypes"]
    keys["new"] = "".join("+" if dtype == "int8" else "-" for dtype in dtypes)
    del keys["cos"]
    marks = {**dict(zip(dtypes, keys["sin"], strict=True)), "bool": "-", "uint16": "+"}
    keys["sin"] = "".join(marks.values())
    (project.folder / "mine.json").write_text(json.dumps(contract))
    done = project.torchcts("contracts", "diff", torch.__version__, "mine.json").expect(0)
    assert done.out.splitlines()[1:] == [
        "Supported on CPU: 1 added, 1 removed, 1 changed",
        "  + new: int8",
        "  - cos",
        "  ~ sin: gains uint16; loses bool",
        "Overloads judged: 0 added, 0 removed, 0 changed",
    ]
    for wrong, words in [("1.0.0", "no CPU contract"), ("manifest.json", "is no contract")]:
        assert words in project.torchcts("contracts", "diff", wrong, "mine.json").expect(1).err


def test_each_packaged_contract_has_its_evidence():
    for path in PACKAGED.iterdir():
        facts = json.loads((EVIDENCE / path.name).read_text())
        assert facts["torch"].partition("+")[0] == path.stem
        assert facts["contract_sha256"] == hashlib.sha256(read_whole(path).encode()).hexdigest()
