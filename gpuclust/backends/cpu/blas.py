"""Holding BLAS to one thread, and giving the caller's setting back.

Some BLAS builds keep that setting for each thread. Others keep one for the process, and threadpoolctl then lets only
the thread that changed it change it back.
"""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

# Held around each call of threadpoolctl and around a fork, so that no child inherits a lock of threadpoolctl's.
_fork_lock = threading.RLock()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def limit_this_thread() -> Any:
    """Set the limit now. The result is a context manager that lifts it."""
    with _fork_lock:
        return _libraries().limit(limits=1)


@dataclass
class _LimitState:
    lock: threading.RLock = field(default_factory=threading.RLock)
    holder_count: int = 0
    keeper_stack: ExitStack = field(default_factory=ExitStack)
    limiters: list[Any] = field(default_factory=list)
    """Those in force, oldest first."""


class _ProcessLimit:
    """Calls may overlap and end in any order, so a thread of its own keeps the limit from the first to the last."""

    def __init__(self) -> None:
        self._state = _LimitState()

    def reset_after_fork(self) -> None:
        """The threads that held the lock and the limit do not exist in the child, and so would never release them."""
        inherited, self._state = self._state, _LimitState()
        _fork_lock.release()
        if inherited.limiters:
            with inherited.limiters[0]:
                pass  # Leaving the block restores the thread count from before the first call.

    @contextmanager
    def _apply_limit(self) -> Iterator[None]:
        limiters = self._state.limiters
        with _fork_lock:
            limiters.append(limiter := limit_this_thread().__enter__())
        try:
            yield
        finally:
            with _fork_lock:
                limiter.__exit__(None, None, None)
                limiters.remove(limiter)

    def _start_keeper(self, keeper_stack: ExitStack) -> None:
        keeper = keeper_stack.enter_context(ThreadPoolExecutor(1, "gpuclust-blas"))
        limit = ExitStack()
        keeper_stack.callback(keeper.submit, limit.close)
        keeper.submit(lambda: limit.enter_context(self._apply_limit())).result()

    @contextmanager
    def held_briefly(self) -> Iterator[None]:
        """Starting that thread would be most of a small call's time. Others wait for such a call instead."""
        with self._state.lock, self._apply_limit():
            yield

    @contextmanager
    def held(self) -> Iterator[None]:
        state = self._state
        try:
            with state.lock:
                state.holder_count += 1
                if state.holder_count == 1:
                    self._start_keeper(state.keeper_stack)
            with self._apply_limit():
                yield
        finally:
            # A child that was forked inside this block has a new state, and no keeper thread to stop.
            if state is self._state:
                with state.lock:
                    state.holder_count -= 1
                    if not state.holder_count:
                        state.keeper_stack.close()


one_thread = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_fork_lock.acquire, after_in_parent=_fork_lock.release, after_in_child=one_thread.reset_after_fork
    )
