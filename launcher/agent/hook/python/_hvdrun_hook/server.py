"""The thread that answers the agent. launcher/agent/hook/hook_call.h describes the exchange."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import os
import sys

_THREAD_NAME = b"hvdrun-hook"
_PATIENCE_SECONDS = 1.0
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


def _identity(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Server:
    """Listens on a socket in the agent's private folder, named after this process.

    The thread is unknown to the threading module, blocks the program's signals, and sleeps until
    it is asked.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = f"{folder}/run/{os.getpid()}"
        self._agent = int(os.readlink(f"{folder}/agent"))
        self._main_thread = _thread.get_ident()
        self._answering = _thread.allocate_lock()
        self._listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._listener_identity = _identity(self._listener.fileno())
        self._serving = False

    def start(self) -> None:
        try:
            self._listen()
            # The new thread inherits this mask.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            try:
                self._serving = True
                _thread.start_new_thread(self._serve, ())
            finally:
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        except Exception:
            self._close()
            raise
        atexit.register(self._before_exit)
        os.register_at_fork(before=self._before_fork, after_in_child=self._in_forked_child)
        # The agent has done this for its own children.
        if os.getppid() != self._agent:
            _allow_tracing_by(self._agent)

    def _listen(self) -> None:
        self._remove_socket()  # It is left over if this process has called exec.
        # The path of a socket is limited to 107 bytes, and TMPDIR may be longer.
        folder = os.open(os.path.dirname(self._path), os.O_PATH)
        try:
            self._listener.bind(f"/proc/self/fd/{folder}/{os.getpid()}")
        finally:
            os.close(folder)
        self._listener.setblocking(True)
        self._listener.listen(8)

    def _remove_socket(self) -> None:
        try:  # noqa: SIM105 - contextlib is slow to import.
            os.unlink(self._path)
        except OSError:
            pass

    def _owns_listener(self) -> bool:
        """False if the program has closed all descriptors, after which the number may be its own."""
        return _identity(self._listener.fileno()) == self._listener_identity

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
        except OSError:
            pass
        try:
            while self._serving and self._owns_listener():
                descriptor, _ = self._listener._accept()  # type: ignore[attr-defined]
                with self._answering:
                    self._answer(
                        _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, descriptor)
                    )
        except BaseException:
            pass
        # From now on the agent must not take silence for a held GIL.
        self._remove_socket()

    def _answer(self, connection: _socket.socket) -> None:
        try:
            connection.settimeout(_PATIENCE_SECONDS)
            question = connection.recv(1)
            if not (self._serving and question):
                return
            from . import answers

            for part in answers.parts(self._main_thread, thorough=question == b"T"):
                connection.sendall(part, _socket.MSG_NOSIGNAL)
        except Exception:
            pass  # Most likely the agent has stopped waiting.
        finally:
            connection.close()

    def _before_exit(self) -> None:
        """Python ends a thread that wakes during finalisation, which aborts if it is in PyTorch."""
        if not self._serving:
            return
        self._serving = False
        self._remove_socket()
        self._answering.acquire(timeout=_PATIENCE_SECONDS)
        self._close()

    def _before_fork(self) -> None:
        """Hides Python's warning about forking with threads, if our thread is the only cause."""
        if sys.version_info < (3, 12) or not self._serving:
            return
        try:
            import warnings

            filters: list[tuple[object, ...]] = warnings.filters  # type: ignore[assignment]
            filters[:] = [f for f in filters if getattr(f[1], "pattern", "") != _FORK_WARNING]
            if len(os.listdir("/proc/self/task")) <= 2:
                warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning)
        except Exception:
            pass

    def _in_forked_child(self) -> None:
        self._close()
        _allow_tracing_by(self._agent)
