"""`torchcts report --html`, as a reader meets it in Chromium."""

import json
import random

import pytest

from tests.support.made_up_results import (
    failed,
    not_run,
    record,
    write_large_result,
    write_result,
)
from tests.support.processes import wait_until
from tests.support.project import forward

ADD, COS, EXP, MUL, SIN, SVD, TAN = map(forward, ["add", "cos", "exp", "mul", "sin", "svd", "tan"])
SIN16 = forward("sin", "float16")
SCRIPT = "import torch\nassert torch.zeros(3)[1:].sin().sum() < 1\n"
DIAGNOSIS = {
    "overload": "aten::sin",
    "needs": [{"kind": "offset", "text": "when `self` has a storage offset"}],
    "script": SCRIPT,
    "complete": True,
}
RESULTS = [
    record(ADD, max_ulps=0, maxerr=0, execution="native"),
    record(MUL, max_ulps=1.001, maxerr=4e-7, execution="fallback"),
    failed(SIN, "far off", max_ulps="Infinity", diagnosis=DIAGNOSIS),
    failed(SIN16, "a little off", max_ulps=300),
    failed(COS, "no kernel", "not_implemented"),
    failed(TAN, "it died", "crash"),
    record(EXP, "SKIP", skip_reason="framework_bug", skip_detail="CPU is wrong"),
]
SKIPS = [not_run(SVD, "op_excluded", "skip_ops names svd")]


def report(project, results=RESULTS, skips=SKIPS, **metadata):
    path = project.results_dir / "npu_rig_8gb_history/2026-01-02T03-04-05Z.json"
    write_result(path, results, skips, **metadata)
    project.torchcts("report", "--html", "--from-file", path).expect(0)
    return project.artifact("npu_rig_8gb_report.html")


def listed(page):
    return page.texts("#cases td button")


def focused(page):
    return page.evaluate("document.activeElement.title || document.activeElement.textContent")


def wait_for_panel(page, is_open=True):
    page.wait_for(f"document.querySelector('dialog').open === {json.dumps(is_open)}")


def test_the_verdict_and_causes_lead_to_a_script(project, page):
    path = report(project)
    page.open(path)
    assert page.text("h1") == "4 cases failed, from 3 causes"
    assert page.text(".rate b") == "33.3%"
    assert page.texts("#verdict .tile b") == ["2", "2", "0", "1", "1", "2"]
    assert page.texts("#bugs .title") == [
        "sin gives wrong values in float16 and float32, only when self has a storage offset",
        "tan crashes in float32",
    ]
    assert page.texts("#gaps .title") == ["cos is not implemented in float32"]

    page.click("#bugs .title")
    wait_for_panel(page)
    assert (page.text("#case-title"), page.text("#script")) == (SIN, SCRIPT)
    assert page.text("#rerun") == f"torchcts run '{SIN}#s0'"
    page.browser.call(
        "Browser.setDownloadBehavior", behavior="allow", downloadPath=str(project.folder)
    )
    page.click("dialog .button", "Save")
    saved = project.folder / "repro.py"
    wait_until(lambda: saved.exists() and saved.read_text() == SCRIPT, "it is saved", 60)
    address = page.evaluate("location.href")
    page.click("dialog .link", "List the 2 cases")
    wait_for_panel(page, False)
    assert listed(page) == [SIN16, SIN]
    page.evaluate("history.back()")
    wait_for_panel(page)

    page.call("Page.navigate", url="about:blank")
    page.open(address)
    assert page.text("#script") == SCRIPT
    urls = {event["request"]["url"] for event in page.events("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith(("data:", "about:", "blob:"))} == {
        path.as_uri()
    }


def test_each_section_lists_the_cases_behind_it(project, page):
    before = [record(SIN), record(MUL, maxerr=1e-7), failed(ADD, "x"), failed(TAN, "x", "crash")]
    write_result(project.results_dir / "npu_rig_8gb_history/2026-01-01T00-00-00Z.json", before)
    page.open(report(project))
    assert listed(page) == [TAN, SIN16, SIN, COS]
    assert page.texts("#map tbody th") == ["sin", "tan", "cos", "add", "mul", "exp", "svd"]
    assert "skip_ops names svd" in page.text("#not-run")
    for selector, text, cases in [
        ("#verdict .tile", "Not run", [EXP, SVD]),
        ("#map .cell", "sin, float16: 1 wrong result", [SIN16]),
        ("#ulps .bin", "float32, 0 ULPs: 1 passed", [ADD]),
        ("#ulps .bin", "float32, ≤4 ULPs: 1 passed", [MUL]),
        ("#ulps .bin", "float32, ∞ ULPs: 0 passed, 1 failed", [SIN]),
        ("#execution .tile", "Native", [ADD]),
        ("#execution .link", "mul", [MUL]),
        ("#changes .tile", "Newly failing", [SIN]),
        ("#changes .tile", "Fixed", [ADD]),
        ("#changes .tile", "Less exact", [MUL]),
        ("#changes .tile", "Still failing", [TAN]),
        ("#not-run .link", "op_excluded", [SVD]),
        ("#cases .chip", "op_excluded", [EXP, SVD]),
    ]:
        page.click(selector, text)
        assert listed(page) == cases, text


def test_a_search_among_failures_offers_the_other_results(project, page):
    page.open(report(project))
    page.press("/")
    page.type("/add/")
    assert listed(page) == []
    page.click("#cases .link", "Show 1 case with another result")
    assert listed(page) == [ADD]


def test_under_a_baseline_known_failures_stay_failures(project, page):
    gone = forward("gone")
    verdict = {"file": "known.txt", "passed": False, "known": 2}
    verdict |= {"new": [TAN], "changed": [COS], "fixed": [ADD], "vanished": [gone]}
    page.open(report(project, baseline=verdict))
    assert page.text("#gate b")[2:] == "Fails against the baseline known.txt"
    assert page.text("#gate span") == f"1 vanished: {gone}"
    for text, cases in [
        ("1 new", [TAN]),
        ("1 changed", [COS]),
        ("1 fixed", [ADD]),
        ("2 known", [SIN16, SIN]),
    ]:
        page.click("#gate .link", text)
        assert listed(page) == cases, text

    page.open(report(project, baseline={"file": "known.txt", "passed": True, "known": 4}))
    assert page.text("#gate")[2:] == "Passes against the baseline known.txt4 known"
    assert page.text("h1") == "4 cases failed, from 3 causes"


def test_keyboard_alone(project, page):
    page.open(report(project))
    page.press("/")
    page.type("OFF (")
    assert listed(page) == []
    page.evaluate("document.activeElement.select()")
    page.type("STORAGE little")
    assert listed(page) == [SIN16]
    page.press(*["Tab"] * 7)
    assert focused(page) == SIN16
    page.press("Enter")
    wait_for_panel(page)
    assert page.text("#message") == "AssertionError: a little off"
    page.press("Escape")
    wait_for_panel(page, False)
    assert focused(page) == SIN16

    page.evaluate("document.getElementById('operator-search').focus()")
    page.press("Tab", "ArrowRight", "ArrowDown")
    assert focused(page) == "tan, float32: 1 crash or hang"
    page.press("Tab")
    assert page.evaluate("document.activeElement.closest('section').id") == "ulps"


def test_themes_marks_and_a_narrow_screen(project, page):
    background = "getComputedStyle(document.body).backgroundColor"
    page.prefer("light")
    page.open(report(project))
    light = page.evaluate(background)
    page.prefer("dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light
    # Each of the six states in the map can be told with no colour at all.
    assert len({text[0] for text in page.texts("#map tbody .cell")}) == 6
    page.resize(390, 800)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(
    ("results", "metadata", "verdict"),
    [
        ([record(ADD)], {}, "Passed"),
        ([record(ADD)], {"session_completed": False, "outcome": "cancelled"}, "Incomplete"),
        ([record(ADD)], {"session_completed": False, "outcome": "running"}, "Not finished"),
        ([record(ADD)], {"validation": True}, "Harness check"),
        ([record(ADD, "SKIP")], {}, "Nothing tested"),
        ([], {}, "Nothing tested"),
        ([record(ADD), record(MUL, "UNHEARD_OF")], {}, "Failed"),
    ],
)
def test_only_a_pass_looks_like_one(project, page, results, metadata, verdict):
    page.open(report(project, results, [], **metadata))
    assert page.text(".headline .badge")[2:] == verdict
    assert page.evaluate("document.title").startswith(verdict)
    assert bool(page.texts("#verdict.good")) == (verdict == "Passed")
    assert ("100%" in page.text("#verdict")) == (verdict == "Passed")


def test_a_backends_text_stays_text(project, page):
    text = "</script><img src=x onerror=alert(1)><!-- {{script}} &amp;"
    case = "__proto__/constructor/<b>/toString"
    diagnosis = {"overload": text, "script": text, "needs": [{"kind": "size", "text": text}]}
    results = [failed(case, text + "\u202e\0", call=text, rerun=text, diagnosis=diagnosis)]
    path = report(project, results, [not_run(SVD, text, text)], device_name=text)
    assert "onerror" not in path.read_text()
    page.open(path)
    page.click("#cases td button")
    wait_for_panel(page)
    assert page.text("#message") == f"AssertionError: {text}\\u202e\\x00"
    assert page.texts("#script, #rerun, #not-run .link") == [text] * 3
    assert page.text("#case-title") == case
    assert text in page.text(".facts")
    assert page.texts("img") == []

    # Were a mistake to hand it to the parser, the policy would refuse.
    refusal = page.evaluate("try { document.body.innerHTML = '<i>' } catch (error) { error.name }")
    assert refusal == "TypeError"
    assert len(page.complaints()) == 1
    page.browser.events.clear()


def test_a_file_of_torchcts(project, page):
    case = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-add-torch.float32]"
    fields = {"status": "FAIL", "error_type": "AssertionError", "error_message": "far off"}
    page.open(report(project, {case: {"op": "add", **fields}, "bare": {"status": "PASS"}}, []))
    assert page.text("h1") == "1 case failed, from 1 cause"
    assert "no errors in ULPs" in page.text("#ulps")
    page.click("#bugs .title")
    wait_for_panel(page)
    assert page.text("#message") == "AssertionError: far off"


def test_100_000_cases_fit_in_10_mb_and_each_cause_keeps_its_script(project, page):
    result = write_large_result(project.folder / "large.json", 100_000, failing=0.7)
    project.torchcts("report", "--html", "--from-file", result, "-o", "large.html").expect(0)
    path = project.folder / "large.html"
    assert path.stat().st_size < 10_000_000
    page.open(path)
    page.click("#bugs .button", "Show more")
    page.click("#bugs li:last-child .title")
    wait_for_panel(page)
    assert "import my_backend" in page.text("#script")
    page.press("Escape")
    wait_for_panel(page, False)
    page.click("#cases .button", "Clear")
    page.click("#cases .button", "Next")
    assert page.text("#found") == "26\N{EN DASH}50 of 100,000 cases"


def test_a_failure_that_did_not_fit_says_so(project, page):
    draw = random.Random(1)
    cases = [f"opinfo/sin/{number:04}/float32" for number in range(1200)]
    noise = [{"script": draw.randbytes(7000).hex()} for _ in cases]
    path = report(
        project, [failed(c, "off", diagnosis=d) for c, d in zip(cases, noise, strict=True)]
    )
    assert path.stat().st_size < 10_000_000
    page.open(f"{path.as_uri()}#case={cases[-1]}")
    assert "the rest of this failure is left out" in page.text("dialog")
    page.click("dialog .link", "Open its best example")
    page.wait_for("document.getElementById('script') !== null")
    assert page.text("#script") == noise[0]["script"]


def test_where_it_cannot_be_saved(project):
    result = write_result(project.folder / "result.json", RESULTS)
    command = ["report", "--from-file", result, "-o"]
    for output, problem in [
        ("gone/page.html", "cannot write gone/page.html"),
        (".", "not a plain file"),
        ("result.json", "the result itself"),
    ]:
        assert problem in project.torchcts(*command, output, "--html").expect(1).err
    assert "--html" in project.torchcts(*command, "page.html").expect(2).err
    assert sorted(path.name for path in project.folder.iterdir()) == [
        "manifest.json",
        "result.json",
    ]
