"""The memory and CPU limits of this process's Linux control groups, version 1 or 2, and of all their ancestors."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

PROCESS_DIRECTORY = Path("/proc/self")
# For versions 2 and 1: the files with the limit and the usage, and the prefix of the hierarchical keys in memory.stat.
MEMORY_FILES = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
# For versions 2 and 1: the files that hold the quota and then the period.
CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def _read_text(path: Path) -> str:
    """Return an empty string if the system has no such file."""
    with suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return ""


@cache
def _find_directories(controller: str) -> list[Path]:
    """Return the directory of this process's group for ``controller``, and those of its visible ancestors."""
    # The unified hierarchy of version 2 lists no controller.
    memberships = [line.split(":", 2) for line in _read_text(PROCESS_DIRECTORY / "cgroup").splitlines()]
    groups = {name: PurePosixPath(group) for _, names, group in memberships for name in names.split(",")}
    directories = []
    for line in _read_text(PROCESS_DIRECTORY / "mountinfo").splitlines():
        _, _, _, root, mount_point, *_, file_system, _, options = line.split(" ")
        is_version_1 = file_system == "cgroup" and controller in options.split(",")
        group = groups.get("") if file_system == "cgroup2" else groups.get(controller) if is_version_1 else None
        if group is not None:
            relative = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            directories += [Path(mount_point, path) for path in (relative, *relative.parents)]
    return directories


def read_remaining_memory() -> float:
    """Return the bytes left under the tightest limit, or infinity. The page cache counts as free: it is reclaimable."""
    remaining = math.inf
    for directory in _find_directories("memory"):
        for limit_file, usage_file, prefix in MEMORY_FILES:
            if (limit := _read_text(directory / limit_file).strip()).isdecimal():
                statistics = dict(line.split() for line in _read_text(directory / "memory.stat").splitlines())
                page_cache = sum(int(statistics.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))
                usage = int(_read_text(directory / usage_file) or 0)
                remaining = min(remaining, max(0, int(limit) - max(0, usage - page_cache)))
    return remaining


@cache
def read_cpu_quota() -> float:
    """Return the tightest quota in cores, rounded up, or infinity."""
    core_count = math.inf
    for directory in _find_directories("cpu"):
        for file_names in CPU_FILES:
            match [field for name in file_names for field in _read_text(directory / name).split()]:
                case [quota, period] if quota.isdecimal():
                    core_count = min(core_count, math.ceil(int(quota) / int(period)))
    return core_count
