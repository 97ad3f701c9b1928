"""The thread that answers the agent. launcher/agent/hook/hook_call.h describes the exchange."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import os
import sys

from . import world_watch
from .files import identity, remove
from .imports import load_own
from .signal_dump import SignalDump

_THREAD_NAME = b"hvdrun-hook"
_PATIENCE_SECONDS = 2.0
_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded"
_PR_SET_PTRACER = 0x59616D61


def _allow_tracing_by(pid: int) -> None:
    """Lets py-spy, a child of the agent, read this process where Yama allows only ancestors to."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as setting:
            if setting.read().strip() != b"1":
                return
        import ctypes

        arguments = (ctypes.c_ulong(number) for number in (pid, 0, 0, 0))
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *arguments)
    except Exception:
        pass


class Server:
    """Listens on a socket in the agent's private folder, named after this process.

    The thread is unknown to the threading module, blocks the program's signals, and sleeps until
    it is asked.
    """

    def __init__(self, folder: str) -> None:
        self._path = f"{folder}/run/{os.getpid()}"
        self._agent = int(os.readlink(f"{folder}/agent"))
        self._main_thread = _thread.get_ident()
        self._busy = _thread.allocate_lock()
        self._listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._listener_identity = identity(self._listener.fileno())
        self._signal_dump = SignalDump(self._path)
        self._serving = False

    def start(self) -> None:
        try:
            self._listen()
            self._signal_dump.register()
            # The new thread inherits this mask.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            try:
                self._serving = True
                self._busy.acquire()
                _thread.start_new_thread(self._serve, ())
            finally:
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        except Exception:
            self._remove_files()
            self._close()
            raise
        # The thread needs the GIL to get ready, and the script might never let go of it.
        self._wait_for_thread()
        atexit.register(self._before_exit)
        os.register_at_fork(before=self._before_fork, after_in_child=self._in_forked_child)
        # The agent has done this for its own children.
        if os.getppid() != self._agent:
            _allow_tracing_by(self._agent)

    def _listen(self) -> None:
        remove(self._path)  # It is left over if this process has called exec.
        # The path of a socket is limited to 107 bytes, and TMPDIR may be longer.
        folder = os.open(os.path.dirname(self._path), os.O_PATH)
        try:
            self._listener.bind(f"/proc/self/fd/{folder}/{os.getpid()}")
        finally:
            os.close(folder)
        self._listener.setblocking(True)
        self._listener.listen(8)

    def _remove_files(self) -> None:
        remove(self._path)
        self._signal_dump.remove_files()

    def _owns_listener(self) -> bool:
        return identity(self._listener.fileno()) == self._listener_identity

    def _close(self) -> None:
        self._serving = False
        if self._owns_listener():
            self._listener.close()
        else:
            self._listener.detach()

    def _serve(self) -> None:
        try:
            with open("/proc/thread-self/comm", "wb", buffering=0) as name:
                name.write(_THREAD_NAME)
            self._signal_dump.offer(_thread.get_native_id(), self._main_thread)
        except Exception:
            pass
        self._busy.release()
        try:
            while self._serving and self._owns_listener():
                descriptor, _ = self._listener._accept()  # type: ignore[attr-defined]
                with self._busy:
                    self._answer(descriptor)
        except BaseException:
            pass
        # From now on the agent must not take silence for a held GIL.
        self._remove_files()

    def _answer(self, descriptor: int) -> None:
        # The calls need no timeout, since the agent closes its end at its deadline.
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, descriptor)
        try:
            question = connection.recv(1)
            if not (self._serving and question):
                return
            self._signal_dump.withdraw_if_taken()
            load_own("wire", "groups", "answers")
            from . import answers

            thorough = question == b"T"
            # The stacks go first, so that they arrive even if PyTorch then blocks.
            connection.sendall(answers.stacks(self._main_thread, thorough), _socket.MSG_NOSIGNAL)
            connection.sendall(answers.progress(thorough), _socket.MSG_NOSIGNAL)
            world_watch.report_if_due(thorough)
        except Exception:
            pass  # Most likely the agent has stopped waiting.
        finally:
            connection.close()

    def _before_exit(self) -> None:
        """Python ends a thread that wakes during finalisation, which aborts if it is in PyTorch."""
        if not self._serving:
            return
        self._serving = False
        self._remove_files()
        self._wait_for_thread()
        self._close()

    def _wait_for_thread(self) -> None:
        if self._busy.acquire(timeout=_PATIENCE_SECONDS):
            self._busy.release()

    def _before_fork(self) -> None:
        """Hides Python's warning about forking with threads, if our thread is the only cause."""
        if sys.version_info < (3, 12) or not self._serving:
            return
        try:
            import warnings

            filters: list[tuple[object, ...]] = vars(warnings)["filters"]
            filters[:] = [f for f in filters if getattr(f[1], "pattern", "") != _FORK_WARNING]
            if len(os.listdir("/proc/self/task")) <= 2:
                warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning)
        except Exception:
            pass

    def _in_forked_child(self) -> None:
        self._close()
        self._signal_dump.unregister()
        # An import could wait for a lock that another thread of the parent held.
        if "ctypes" in sys.modules:
            _allow_tracing_by(self._agent)
