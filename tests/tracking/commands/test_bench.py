import json

import pytest

from tests.projects import Project


@pytest.fixture
def anywhere(tmp_path):
    """A folder with no git and no asv.conf.json."""
    return Project(tmp_path / "empty")


def test_the_table_and_the_json_of_the_packaged_suite(anywhere, backend):
    pattern = "stream.(TRIAD.*float32., 16ki|call.*add)"
    options = "--peers", "--backend", backend, "--json", "out.json"
    output = anywhere.run("accelkern", "bench", pattern, *options)

    roofline, call, triad = json.loads((anywhere.folder / "out.json").read_text())["cases"]
    assert triad["name"] == f"stream.Triad.track_bandwidth('{backend}', 'float32', 16Ki)"
    assert triad["bytes"] == 3 * 4 * 16384
    assert triad["share_of_roofline"] == triad["value"] / roofline["value"]
    peer = "NumPy" if backend == "cpu" else "CuPy"
    assert triad["speedups"][peer] == triad["value"] / triad["peers"][peer]
    assert call["speedups"][peer] == pytest.approx(call["peers"][peer] / call["value"])
    assert f"stream.Triad {backend} float32 16Ki" in output and peer in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "no such case"], "matches 'no such case'. The suite has:"),
        (["bench", "("], "not a regular expression"),
        (["bench", "--against", "HEAD"], "needs a git checkout"),
        (["loop", "triad"], "must match one case"),
    ],
)
def test_mistakes_are_named(anywhere, arguments, message):
    assert message in anywhere.run("accelkern", *arguments, status=2)


def test_a_wrong_result_fails_the_command_but_loop_does_not_check(toy):
    toy.write_speeds(alpha=-1, beta=None)
    output = toy.run("accelkern", "bench", status=2)
    assert "wrong result" in output and "has no toy.beta" in output and "100.0 GB/s" in output
    assert " calls" in toy.run("accelkern", "loop", "alpha", "--seconds", "0")
