"""A mode belongs to one thread, so each is given its own."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from typing import Any

from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack


def enter_in_every_thread(make_mode: Callable[[], Any]) -> None:
    own = threading.local()

    def enter() -> None:
        if not hasattr(own, "mode"):
            own.mode = make_mode().__enter__()

    @atexit.register
    def leave() -> None:
        """PyTorch must not hold Python's objects once the thread or the interpreter is gone."""
        if hasattr(own, "mode") and _get_current_dispatch_mode_stack()[-1:] == [own.mode]:
            own.mode.__exit__(None, None, None)

    def begin(self: threading.Thread) -> None:
        enter()
        run_thread(self)

    def end(self: threading.Thread) -> None:
        leave()
        forget_thread(self)

    thread: Any = threading.Thread
    run_thread, forget_thread = thread._bootstrap_inner, thread._delete
    thread._bootstrap_inner, thread._delete = begin, end
    enter()

    # A thread that is running already can only be met where it runs Python of PyTorch's.
    earlier = {other.ident for other in threading.enumerate()} - {threading.get_ident()}

    def meet(*_: Any) -> None:
        if threading.get_ident() in earlier and not _get_current_dispatch_mode_stack():
            earlier.remove(threading.get_ident())
            enter()

    if earlier:
        register_module_forward_pre_hook(meet)
