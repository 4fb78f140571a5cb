"""Limits are read from a copy of the files that Linux shows to a container."""

import math
import os

import pytest

from gpuclust.backends.cpu.threads import default_threads
from gpuclust.runtime import cgroups
from gpuclust.runtime.memory import free_host_memory

V2_MOUNT = "30 25 0:26 / {root} rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V2_LIMITS = {
    "memory.max": "1000000\n",
    "memory.current": "900000\n",
    "memory.stat": "anon 850000\nactive_file 20000\ninactive_file 30000\n",
    "cpu.max": "250000 100000\n",
}
V2_NO_LIMITS = {"memory.max": "max\n", "memory.current": "500\n", "cpu.max": "max 100000\n"}
LAYOUTS = {
    "v2": ("0::/", V2_MOUNT, {".": V2_LIMITS}),
    "v2 nested": ("0::/job/step", V2_MOUNT, {"job": V2_LIMITS, "job/step": V2_NO_LIMITS}),
    "v1": (
        "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n0::/",
        "31 25 0:27 /docker/a {root}/memory rw - cgroup cgroup rw,memory\n"
        "32 25 0:28 / {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
        {
            "memory": {
                "memory.limit_in_bytes": "1000000\n",
                "memory.usage_in_bytes": "900000\n",
                "memory.stat": "inactive_file 1\ntotal_inactive_file 50000\n",
            },
            "cpu": {"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"},
            "cpu/docker/a": {"cpu.cfs_quota_us": "250000\n", "cpu.cfs_period_us": "100000\n"},
        },
    ),
}


@pytest.fixture(autouse=True)
def use_temporary_process_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "PROCESS_DIRECTORY", tmp_path)
    for name in "_find_directories", "read_cpu_quota":
        monkeypatch.setattr(cgroups, name, getattr(cgroups, name).__wrapped__)
    monkeypatch.setattr("gpuclust.backends.cpu.threads.read_cpu_quota", cgroups.read_cpu_quota)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_remaining_memory_and_the_quota_apply(monkeypatch, tmp_path, layout):
    memberships, mounts, directories = LAYOUTS[layout]
    (tmp_path / "cgroup").write_text(memberships)
    (tmp_path / "mountinfo").write_text(mounts.format(root=tmp_path / "groups"))
    for directory, files in directories.items():
        (tmp_path / "groups" / directory).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / "groups" / directory / name).write_text(text)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (free_host_memory(), default_threads()) == (150_000, 3)


def test_a_system_without_control_groups_has_no_limit():
    assert (cgroups.read_remaining_memory(), cgroups.read_cpu_quota()) == (math.inf, math.inf)
