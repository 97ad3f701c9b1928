"""The runtime's C API. Every wait releases the GIL and lets signal handlers run."""

from collections.abc import Callable
from typing import TypeAlias

from hvdrun.common.operation import Operation

# DLPack capsules, or pairs of an `__array_struct__` capsule and an hvdrun_dtype. All are dense.
_Tensors: TypeAlias = tuple[object, ...]
# Or a function that is given a result's index and shape, and returns the address of memory for it.
# It runs on a thread of the runtime. What it raises fails the operation on this rank alone.
# With `submit`, work that enters the stream after that call must not be using the memory.
_Outputs: TypeAlias = _Tensors | Callable[[int, list[int]], int] | None
# The hvdrun_device, its index, and the stream whose work produces the inputs. None is the CPU.
_Place: TypeAlias = tuple[int, int, int] | None
# For an operation in a context: the context, and the label, site, timeout in milliseconds, splits
# to receive and `any_source` of an hvdrun_call. The caller checks the size of each output.
_Call: TypeAlias = tuple[object, str, str, int, tuple[int, ...] | None, bool]

# The numbers of the C API, by name.
KINDS: dict[str, int]
REDUCTIONS: dict[str, int]
DTYPES: dict[str, int]
DEVICES: dict[str, int]
PROPERTIES: dict[str, int]
ELASTIC_STATES: dict[str, int]
ELASTIC_EVENTS: dict[str, int]
# The kinds whose result is shaped like their input, and those whose result may have other rows.
KEEPS_SHAPE: list[int]
MOVES_ROWS: list[int]
# A kind of call in a TensorFlow graph that is no collective: see python/xla/host_function.h.
HOST_CALL: int

class Request:
    """One operation. It keeps its tensors alive while pending. Reading a result waits for it."""

    def wait(self) -> None: ...
    def wait_at_most(self, seconds: float, /) -> bool:
        """False if it is still pending then."""

    def watch(self, token: int, /) -> None:
        """For one submitted in a context: `next_ending` gives `token` once it has ended."""

    def is_mismatch(self) -> bool:
        """After a wait has raised: whether that was because the ranks disagreed."""

    def poll(self) -> bool: ...
    def result(self, index: int, /) -> tuple[int, list[int]]:
        """The address and shape of a result. The memory lasts as long as this request."""

    def result_dlpack(self, index: int, /) -> object:
        """A result on the CPU, as a DLPack capsule that owns its memory."""

    def splits(self) -> list[int]: ...
    def value(self) -> int: ...
    def stream_wait(self, stream: int, /) -> None: ...

def submit(
    operation: Operation, inputs: _Tensors, outputs: _Outputs, place: _Place, call: _Call = ..., /
) -> Request:
    """`outputs` have the results' shapes, and may be `inputs`. With None, the request owns them."""

def run(
    operation: Operation, inputs: _Tensors, outputs: _Outputs, place: _Place, call: _Call = ..., /
) -> Request:
    """`submit` and `wait` in one, which is quicker."""

def init(
    members: tuple[int, ...], mpi_comm_address: int, process_sets: tuple[tuple[int, ...], ...], /
) -> None: ...
def shutdown(at_exit: bool, /) -> None: ...
def getenv(name: str, /) -> str | None:
    """Reads the C library's environment, of which `os.environ` is only a copy."""

def get(hvdrun_property: int, /) -> int: ...
def process_set_ids() -> list[int]: ...
def process_set_ranks(process_set_id: int, /) -> list[int]: ...
def derive_key(purpose: str, /) -> bytes: ...
def broadcast_count() -> int: ...
def join_count() -> int: ...
def start_timeline(path: bytes, mark_cycles: bool, /) -> None: ...
def stop_timeline() -> None: ...
def elastic_state() -> int: ...
def elastic_report(hvdrun_elastic_event: int, text: bytes, /) -> None: ...
def elastic_finish() -> None: ...
def set_inspector(
    inspect: Callable[[list[int], int], tuple[bytes, bytes, bytes, bool]],
) -> None: ...
def set_tracer(
    variables: dict[str, object], switch: str, make_range: Callable[[str], object], /
) -> None:
    """While `variables[switch]` is True, operations and waits enter `make_range(title)`."""

def open_context(rank: int, size: int, meet: Callable[[bytes], bytes], /) -> object:
    """`meet` waits for all ranks, and gives each the bytes that it is passed on rank 0."""

def leave_context(context: object, at_exit: bool, /) -> None: ...
def abort_context(context: object, /) -> None: ...
def exit_contexts(status: int, /) -> None: ...
def next_ending() -> int:
    """Waits for the token of a watched request that has ended, or for one from `post_ending`."""

def post_ending(token: int, /) -> None: ...
def read_switch(name: str, text: bytes, /) -> bool: ...
def read_seconds(name: str, text: bytes, /) -> float: ...
def make_exit_raise_an_object() -> None: ...
