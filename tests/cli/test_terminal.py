"""What a terminal shows that a log does not."""

import re
import shutil

import pytest

from tests.support.project import BIN_DIR, BUILD_DIR, forward
from tests.support.terminal import on_terminal

COLOR = re.compile(r"\x1b\[\d+m")
ERASE = "\r\x1b[K"


def test_a_terminal_gets_a_bar_that_fits_and_goes_away(project):
    # The second case hangs, so the bar is redrawn before the end, however fast the machine is.
    project.use_sim("hang:sin")
    flags = [forward("cos"), forward("sin"), "--subprocess-timeout", "3"]
    out = on_terminal(project, "run", *flags, columns=60).expect(1).out
    assert re.search(r"\[#*-+\] +\d+% 1/2, 1 passed, 0 failed, [\d.]+ s left", out)
    assert COLOR.search(out)
    for line in out.split("\n"):
        *drawn, kept = line.split(ERASE)
        assert all(len(status) < 60 for status in drawn)
        assert "%" not in kept


def test_no_color(project):
    project.environment["NO_COLOR"] = "1"
    out = on_terminal(project, "run", forward("sin")).expect(0).out
    assert "1 passed" in out
    assert not COLOR.search(out)


def test_a_log_gets_plain_lines(project):
    project.use_sim("hang:sin")
    done = project.run(forward("sin"), "--subprocess-timeout", "1.5").expect(1)
    assert re.search(r"^ +0% 0/1, 0 passed, 0 failed$", done.out, re.MULTILINE)
    assert not re.search("[\x1b\r]", done.out + done.err)


@pytest.fixture
def two_accelerators(project):
    """An installation whose worker finds two devices for "auto"."""
    (project.folder / "bin").mkdir()
    (project.folder / "share").symlink_to(BUILD_DIR / "share")
    (project.folder / "bin/torchctsd").symlink_to(BIN_DIR / "torchctsd")
    project.program = shutil.copy(BIN_DIR / "torchcts", project.folder / "bin")
    worker = project.folder / "bin/torchcts-worker"
    worker.write_text(f"""#!/bin/sh
case "$*" in *"--device auto"*) ;; *) exec '{BIN_DIR}/torchcts-worker' "$@" ;; esac
while [ "$1" != --failure-file ]; do shift; done
echo '{{"message": "several accelerators", "deviceChoices": ["npu", "sim"]}}' > "$2"
exit 2
""")
    worker.chmod(0o755)
    project.use_sim()
    project.claim(device_name="auto")
    return project


def test_auto_asks_until_it_gets_one_of_the_devices(two_accelerators):
    done = on_terminal(two_accelerators, "run", forward("sin"), typed="gpu\nsim\n").expect(0)
    assert done.out.count("Which device is to be tested (npu, sim)?") == 2
    assert done.result["metadata"]["device_name"] == "sim"


@pytest.mark.parametrize(
    "how", ["--non-interactive", "TORCHCTS_NON_INTERACTIVE", "BACKEND_VALIDATOR_NON_INTERACTIVE"]
)
def test_auto_fails_where_it_may_not_ask(two_accelerators, how):
    two_accelerators.environment[how] = "1"
    flags = [how] if how.startswith("-") else []
    done = on_terminal(two_accelerators, "run", *flags, typed="sim\n").expect(2)
    assert "several accelerators" in done.out
    assert "Which device" not in done.out
