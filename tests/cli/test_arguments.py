"""Arguments that are refused, or answered, before anything starts."""

import pytest


def test_version(project):
    assert project.torchcts("--version").expect(0).out.startswith("torchcts 0.")


@pytest.mark.parametrize("flag", ["--device", "--manifest", "--baseline", "--suite"])
def test_an_unset_variable_is_not_taken_for_the_default(project, flag):
    assert f"{flag}: its value is empty" in project.run(flag, "").expect(4).err


def test_help_names_every_command(project):
    out = project.torchcts("--help").expect(0).out
    for command in ("init", "check-manifest", "run", "show-skips", "report", "sync-opinfo"):
        assert f"\n  {command} " in out
    assert "--subprocess-timeout" in project.run("--help").expect(0).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--level 9", '--level is "9", and must be a whole number from 1 to 8'),
        ("--level-exact 0", "--level-exact"),
        ("--level two", '"two"'),
        ("--level-range 5:3", "A <= B"),
        ("--level-range 3", "A:B or A-B"),
        ("--level 2 --level-exact 2", "only one of"),
        ("-n many", "or auto"),
        ("-n 100000", "to 256"),
        ("--maxfail=-1", "--maxfail"),
        ("--subprocess-timeout 0", "above 0"),
        ("--subprocess-timeout nan", "above 0"),
        ("--max-tensor-size big", "above 0"),
        ("--tb=wide", "--tb"),
        ("-k", "-k"),
        ("--levle 2", "did you mean --level?"),
        ("--server localhost", "unix:"),
        ("--server unix:s --backend-library x.so", "give it to torchcts-worker"),
        ("-m slow", "-m is a pytest flag that torchcts lacks; select with -k"),
        ("-ra", "-r is a pytest flag"),
        ("-q -s", "-s is a pytest flag"),
        ("--nf", "--nf is a pytest flag that torchcts lacks; use --last-failed"),
        ("--lf", "--last-failed finds no result of device cpu in results"),
        ("--baseline known.txt", "`torchcts baseline update` writes one"),
        ("--timeout=5", "use --subprocess-timeout"),
        ("--ignore torchcts/opinfo", "use --deselect"),
        ("--max-device-memory 0", '--max-device-memory is "0", and must be a number above 0'),
        ("--memory-mode tight", "must be balanced or conservative or performance"),
        ("--known-segfault-policy skip", "must be isolate or off"),
        ("--adaptive-isolation=on", "must be auto or off"),
        ("--path-shape-family matmull", 'did you mean "matmul"?'),
    ],
)
def test_bad_usage_of_run_exits_4(project, arguments, message):
    done = project.run(*arguments.split()).expect(4)
    assert message in done.err
    assert done.err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "SUBCOMMAND"),
        ("rnu", "did you mean run?"),
        ("coverage audti", "did you mean audit?"),
        ("coverage collect-backend-evidence", "--store"),
        ("path-shapes lsit", "did you mean list?"),
        ("triage mps", "there is no result for mps"),
        ("show-skips --level 9", "--level"),
        ("show-skips --dtype float99", "float99"),
        ("report --from", "unknown flag"),
        ("report x.json", 'unknown argument "x.json"'),
        ("sync-opinfo --dtype float99", "float99"),
        ("contracts", "subcommand"),
        ("contracts collect -o manifest.json/x", "give another -o"),
        ("contracts collect -o .", "not a plain file"),
    ],
)
def test_bad_usage_of_other_commands_exits_2(project, arguments, message):
    assert message in project.torchcts(*arguments.split()).expect(2).err
