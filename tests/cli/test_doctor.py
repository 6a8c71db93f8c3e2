import json
import os
import platform

import infini
from infini import _core


def test_doctor_reports_the_settings_in_force(start):
    baseline = "portable" if platform.machine() == "x86_64" else "neon"
    process = start("doctor", "--json", INFINI_NUM_THREADS="3", INFINI_CPU_ISA=baseline)
    report = json.loads(process.communicate()[0])
    assert (report["threads"], report["instruction_set"]) == (3, baseline)
    for backend in report["backends"]:
        assert backend["loaded"] != bool(backend["error"])


def test_doctor_prints_each_backend_with_its_devices_or_its_error(run):
    backends = json.loads(run("doctor", "--json")[1])["backends"]
    status, out, _ = run("doctor")
    assert status == 0
    assert "cpu: loaded" in out
    for backend in backends:
        for fact in (backend["name"], backend["error"] or "loaded", *backend["devices"]):
            assert fact in out


def test_doctor_reports_a_bad_thread_count(start):
    process = start("doctor", INFINI_NUM_THREADS="abc")
    out = process.communicate()[0].decode()
    assert process.returncode == 0
    assert "threads: unknown" in out
    assert "INFINI_NUM_THREADS must be" in out


def test_doctor_shows_the_nodes_within_the_affinity_mask(run):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        report = json.loads(run("doctor", "--json")[1])
        assert "--tp" not in run("doctor")[1]
    finally:
        os.sched_setaffinity(0, allowed)
    # A kernel without NUMA lists no node.
    assert [node["cpus"] for node in report["numa_nodes"]] in ([[max(allowed)]], [])
    assert report["suggested_tp"] == 1


def test_doctor_suggests_a_rank_for_each_node(run, monkeypatch):
    monkeypatch.setattr(_core, "numa_nodes", lambda: {0: [0, 1, 2, 8, 10, 11], 2: [4]})
    out = run("doctor")[1]
    assert "NUMA node 0: CPUs 0-2,8,10-11\nNUMA node 2: CPUs 4\n" in out
    assert "--tp 2 " in out


def test_version(run):
    assert run("--version") == (0, f"infini {infini.__version__}\n", "")
