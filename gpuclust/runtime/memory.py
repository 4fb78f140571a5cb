"""How much memory the host has left."""

from gpuclust.runtime.cgroups import read_remaining_memory

# Less than this is taken without asking the system, which would be most of a small call's time.
TRIVIAL_BYTES = 2**26


def free_host_memory() -> int:
    import psutil

    return int(min(psutil.virtual_memory().available, read_remaining_memory()))


def too_little_for(needed: int) -> int | None:
    """The host's free bytes if they are under ``needed``, and otherwise None."""
    return free if needed > TRIVIAL_BYTES and needed > (free := free_host_memory()) else None


def gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
