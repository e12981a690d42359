"""anygpu report, on devices that work and on drivers that fail in each way."""

import json
import re
import resource
import signal
import subprocess

import pytest

from support import COMMAND, environment_with, run_command

# Four quick checks with one kernel each, and no case of bench.
GATHERS = ("--only", "gather")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def data_of(page):
    return json.loads(re.search(r"(?m)^```json\n(.*)\n```$", page)[1])


def report(*words, status, devices="vulkan", **environment):
    """Return the page and its JSON."""
    result = run_command("report", "--output", "-", *words, devices=devices, **environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout, data_of(result.stdout)


def outcomes(device):
    return [check["passed"] for check in device["checks"]]


def test_the_page_has_the_card_its_checks_and_each_share_of_the_peak(tmp_path):
    result = run_command(
        *("report", "--json", "--only", "transpose", "--seconds", "500", "--timeout", "200"),
        devices="vulkan,vulkan",
        ANYGPU_DISABLE="winograd",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "% vulkan:0 selftest: transposed copy" in result.stderr
    assert "% vulkan:0 bench: transpose" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["anygpu-report.md"]
    page = (tmp_path / "anygpu-report.md").read_text()
    data = data_of(page)
    assert data == json.loads(result.stdout)
    assert (data["passed"], data["finished"]) == (True, True)
    (device,) = data["devices"]
    assert outcomes(device) == [True] * 4
    assert (device["complete"], device["not_run"]) == (True, {"checks": [], "cases": []})
    names = [case["name"] for case in device["cases"]]
    assert names == ["peak-multiply-add", "peak-bandwidth", "transpose", "matmul-transposed"]
    for case in device["cases"][2:]:
        share = f"{100 * case['share_of_peak']:.0f}% {case['peak']}"
        assert re.search(rf"(?m)^\| {case['name']} \|.*\| {share} \|$", page)
    for row in (f"Card | {device['name']}", f"Driver | {device['driver']} (vulkan)"):
        assert f"| {row} |" in page
    assert "| ANYGPU_DISABLE | winograd |" in page
    assert "| float16 transposed copy | exact |" in page


def test_wrong_numbers_come_with_the_setting_to_try():
    page, data = report(
        "--only", "split-k", status=1, devices="interpreter", ANYGPU_TEST="wrong=matmul"
    )
    assert outcomes(data["devices"][0]) == [False] * 4
    assert re.search(r"\| split-K matmul \| element .* should be .* \| split_k \|", page)
    assert "ANYGPU_DISABLE=split_k" in page


def test_a_crash_fails_one_check_and_the_rest_go_on():
    """Each process crashes at its second kernel."""
    page, data = report(*GATHERS, status=1, ANYGPU_TEST="fail=vkCreateComputePipelines:2:crash")
    assert outcomes(data["devices"][0]) == [True, False, True, False]
    assert "| float16 gather | the process crashes (Aborted) | half, narrow_storage |" in page


def test_a_crash_in_bench_fails_one_case():
    fault = "fail=vkCreateComputePipelines:1:crash"
    page, data = report("--only", "sum-rows", status=1, ANYGPU_TEST=fault)
    assert [case["correct"] for case in data["devices"][0]["cases"]] == [False] * 3
    assert re.search(r"\| sum-rows \|.*FAILED: the process crashes", page)


def test_a_hang_fails_its_check():
    words = ("--only", "philox", "--timeout", "5")
    page, _ = report(*words, status=1, ANYGPU_TEST="fail=vkQueueSubmit:1:hang")
    assert "| Philox | the process hangs (no answer within 5 s) |" in page


def test_a_device_that_keeps_getting_lost_is_left_alone():
    page, data = report(status=1, ANYGPU_TEST="fail=vkQueueSubmit:1+:-4")
    (device,) = data["devices"]
    assert 0 < len(device["checks"]) < 10
    assert "the driver has reset the GPU" in device["checks"][0]["failure"]
    assert "Philox" in device["not_run"]["checks"]
    assert "The device keeps getting lost." in page


@pytest.mark.parametrize(
    ("fault", "words"),
    [("vkCreateDevice:1+:-4", "vkCreateDevice failed"), ("vkCreateDevice:1:crash", "crashes")],
)
def test_a_device_that_does_not_open_spoils_no_other(fault, words):
    _, data = report(*GATHERS, status=1, devices="vulkan,interpreter", ANYGPU_TEST=f"fail={fault}")
    *_, sound = data["devices"]
    assert (sound["api"], sound["passed"], data["passed"]) == ("interpreter", True, False)
    assert words in json.dumps(data)


def test_a_driver_that_crashes_before_it_lists_a_device_still_gives_a_page():
    page, data = report(status=1, ANYGPU_TEST="fail=vkEnumeratePhysicalDevices:1:crash")
    assert data["devices"] == []
    assert "crashes (Aborted)" in page
    assert "anygpu doctor" in page


def test_without_a_gpu_the_page_says_why():
    page, _ = report(status=1, devices="none")
    assert "No GPU is selected" in page


def test_nothing_starts_once_the_time_is_up():
    page, data = report("--seconds", "1e-9", status=1)
    assert (data["devices"][0]["checks"], data["devices"][0]["cases"]) == ([], [])
    assert "Raise --seconds" in page


def test_a_text_that_is_in_no_name_is_no_success():
    page, _ = report("--only", "winogard", status=1, devices="interpreter")
    assert "No check or case has the text of --only" in page


def test_it_holds_no_names_of_the_user_the_host_or_their_folders(tmp_path):
    private = {"USER": "gather", "LOGNAME": "zelda", "HOSTNAME": "hyrule.example.org"}
    page, data = report(
        *GATHERS,
        status=1,
        devices="interpreter,zelda's card on hyrule in /home/zelda/castle",
        ANYGPU_TEST=f"dump={tmp_path}/castle",
        **private,
    )
    for word in ("zelda", "hyrule", "castle", tmp_path.name):
        assert word not in page
    assert "\\<user>" in page
    assert data["devices"][0]["checks"][0]["name"] == "gather"


def test_it_never_overwrites_a_file(tmp_path):
    mine = tmp_path / "anygpu-report.md"
    mine.write_text("mine")
    result = run_command("report", *GATHERS, devices="interpreter")
    assert result.returncode == 0, result.stderr
    assert "Selftest: 4 passed." in result.stdout
    assert "Wrote anygpu-report-2.md." in result.stdout
    assert data_of((tmp_path / "anygpu-report-2.md").read_text())["passed"]

    for path, words in [(mine, "exists"), (tmp_path / "no" / "page.md", "No such file")]:
        result = run_command("report", "--output", path, devices="interpreter")
        assert (result.returncode, result.stdout) == (1, "")
        assert words in result.stderr
    assert mine.read_text() == "mine"


def start(*words, preparation=None, **environment):
    return subprocess.Popen(
        [COMMAND, "report", *words],
        env=environment_with(environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=preparation,  # noqa: PLW1509
    )


def test_a_full_disk_sends_the_page_to_stdout():
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    process = start(*GATHERS, preparation=limit_files, ANYGPU_DEVICES="interpreter")
    page, messages = process.communicate()
    assert process.returncode == 1
    assert "File too large" in messages
    assert data_of(page)["passed"]


def test_a_killed_run_leaves_the_page_so_far(tmp_path):
    with start(ANYGPU_DEVICES="vulkan", ANYGPU_TEST="fail=vkQueueSubmit:1:hang") as process:
        assert any("selftest: map" in line for line in process.stderr)
        process.kill()
    page = (tmp_path / "anygpu-report.md").read_text()
    assert "did not finish" in page
    assert data_of(page)["devices"][0]["driver"] in page


@pytest.mark.parametrize("words", [("--seconds", "0"), ("--seconds", "2m"), ("--timeout", "nan")])
def test_a_wrong_time_is_quoted_and_nothing_is_written(tmp_path, words):
    result = run_command("report", *words, devices="interpreter")
    assert result.returncode == 2
    assert f'{words[0]} "{words[1]}"' in result.stderr
    assert list(tmp_path.iterdir()) == []
