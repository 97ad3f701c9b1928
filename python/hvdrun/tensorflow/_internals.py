"""Every name outside TensorFlow's public API that the binding uses."""

import gc
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


def _missing(name: object) -> ImportError:
    return ImportError(
        f"hvdrun needs an internal name that TensorFlow {tf.__version__} lacks: {name}\n"
        "  Upgrade hvdrun, or use a TensorFlow from 2.19 to 2.22."
    )


try:
    from tensorflow.compiler.tf2xla.ops.gen_xla_ops import (
        xla_call_module,
        xla_optimization_barrier,
        xla_remove_dynamic_dimension_size,
        xla_set_dynamic_dimension_size,
    )
    from tensorflow.python.eager.context import eager_mode
    from tensorflow.python.eager.polymorphic_function.polymorphic_function import (
        UnliftedInitializerVariable,
    )
    from tensorflow.python.eager.record import could_possibly_record, stop_recording
    from tensorflow.python.framework.auto_control_deps import AutomaticControlDependencies
    from tensorflow.python.framework.func_graph import FuncGraph
    from tensorflow.python.ops.cond_v2 import indexed_case
    from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable, UninitializedVariable
    from tensorflow.python.saved_model.save_context import in_save_context
except ImportError as error:
    raise _missing(error) from error

for _owner, _name in (
    (FuncGraph, "_create_op_internal"),
    (FuncGraph, "capture_call_time_value"),
    (FuncGraph, "function_captures"),
    (tf.Operation, "_add_control_inputs"),
    (tf.Operation, "_set_attr"),
    (tf.Operation, "_update_input"),
    (AutomaticControlDependencies, "run_independently"),
):
    if not hasattr(_owner, _name):
        raise _missing(f"{_owner.__name__}.{_name}")

__all__ = [
    "could_possibly_record",
    "eager_mode",
    "in_save_context",
    "stop_recording",
    "xla_call_module",
    "xla_optimization_barrier",
    "xla_remove_dynamic_dimension_size",
    "xla_set_dynamic_dimension_size",
]


def is_function(graph: tf.Graph) -> bool:
    return isinstance(graph, FuncGraph)


def _outside_control_flow(graph: tf.Graph) -> tf.Graph:
    while is_function(graph) and graph.is_control_flow_graph:
        graph = graph.outer_graph
    return graph


def is_always_compiled(graph: tf.Graph) -> bool:
    """Whether `graph` belongs to the very function that has jit_compile=True.

    A function that this one calls may be reused without XLA, and is not traced again for that.
    """
    if not tf.compat.v1.executing_eagerly_outside_functions():
        return bool(GraphOrParentsInXlaContext(graph))
    graph = _outside_control_flow(graph)
    return any(traced is graph for traced in _graphs_traced_for_xla())


def is_traced_for_xla() -> bool:
    """Whether the default graph belongs to a function with jit_compile=True, or one it calls."""
    if tf.executing_eagerly():
        return False
    return is_always_compiled(tf.compat.v1.get_default_graph()) or any(_graphs_traced_for_xla())


def _graphs_traced_for_xla() -> Iterator[tf.Graph]:
    """Only the frame that traces a function knows. Without it, a graph gets both forms."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "wrapped_fn" and frame.f_locals.get("compile_with_xla"):
            yield frame.f_locals.get("default_graph")
        frame = frame.f_back


def plain_variable(value: tf.Tensor, shape: tf.TensorShape) -> tf.Variable:
    """Unlike `tf.Variable`, it is unseen by a function being traced, and by any strategy."""
    return ResourceVariable(value, trainable=False, collections=[], shape=shape, name="hvdrun")


def live_variables() -> list[tf.Variable]:
    """TensorFlow 2 keeps no list of them, so this searches the heap."""
    classes = {
        id(c) for c in (ResourceVariable, UninitializedVariable, UnliftedInitializerVariable)
    }
    # gc.get_referrers would crash: it visits TensorFlow's objects, and a collection can start then.
    found = [each for each in gc.get_objects() if id(type(each)) in classes]
    # One whose constructor has failed lives on in the traceback.
    return [variable for variable in found if hasattr(variable, "_unique_id")]


def creation_number(variable: tf.Variable) -> int:
    """Greater for a newer variable, or 0 if that is unknown. It differs among processes."""
    number = str(getattr(variable, "_unique_id", "")).rpartition("_")[2]
    is_known = number.isdigit() and tf.compat.v1.executing_eagerly_outside_functions()
    return int(number) if is_known else 0


def shared_handle(variable: tf.Variable) -> tf.Tensor:
    """The variable's handle in the default graph, whose users run in the order of their creation.

    Unlike `variable.handle`, it works in any gradient. That of a loop or branch cannot capture an
    eager tensor, and so neither may the gradient of a function, which it could call.
    """
    graph = tf.compat.v1.get_default_graph()
    if tf.executing_eagerly() or not is_function(graph):
        return variable.handle
    function = _outside_control_flow(graph)
    if getattr(function, "experimental_acd_manager", None) is None:
        handle = function.capture(variable.handle)
        _chain_users(handle)
    elif function.name.startswith("__backward_"):
        handle = _ask_each_caller(function, variable)
    else:
        handle = function.capture(variable.handle)
    return graph.capture(handle)


def before_each_call(key: object, action: Callable[[], None]) -> None:
    """Has every caller of the function being traced run `action` first, eagerly or in its graph.

    The function's signature stays as it is. It takes one action for each `key`, and a gradient's
    function takes none.
    """
    function = _outside_control_flow(tf.compat.v1.get_default_graph())
    if getattr(function, "experimental_acd_manager", None) is None:
        return
    if function.name.startswith("__backward_") or key in function.function_captures.by_ref_external:
        return

    def capture_nothing() -> list[tf.Tensor]:
        action()
        return []

    with function.as_default():
        function.capture_call_time_value(capture_nothing, [], key=key)
    function.function_captures.by_ref_external[key] = capture_nothing


def _ask_each_caller(function: tf.Graph, variable: tf.Variable) -> tf.Tensor:
    def in_caller() -> tf.Tensor:
        return shared_handle(variable)

    spec, key = tf.TensorSpec([], tf.resource), id(variable)
    with function.as_default():
        handle = function.capture_call_time_value(in_caller, spec, key=key)
    # The closure that TensorFlow stored would ask the caller's own caller for the handle.
    function.function_captures.by_ref_external[key] = in_caller
    return handle


def _chain_users(handle: tf.Tensor) -> None:
    """A tape builds a function's gradient without automatic control dependencies."""
    graph = handle.graph
    if hasattr(handle, "_hvdrun_users"):
        return
    users = handle._hvdrun_users = []
    create = graph._create_op_internal

    def create_in_order(*args: Any, **kwargs: Any) -> tf.Operation:
        op = create(*args, **kwargs)
        if op.type != "VariableShape" and any(tensor is handle for tensor in op.inputs):
            op._add_control_inputs(users[-1:])
            users.append(op)
        return op

    graph._create_op_internal = create_in_order


def run_independently(op: tf.Operation) -> None:
    """Keeps a stateful op out of the order that tf.function gives such ops. It still runs."""
    if (manager := getattr(op.graph, "experimental_acd_manager", None)) is not None:
        manager.run_independently(op)


def keep_out_of_clusters(op: tf.Operation) -> None:
    """Auto-clustering then compiles around the op. jit_compile=True still compiles it."""
    op._set_attr("_XlaCompile", tf.compat.v1.AttrValue(b=False))


def opaque_switch(index: tf.Tensor, branches: list[Any]) -> Any:
    """`tf.switch_case`, whose branches need kernels only if they run."""
    results = indexed_case(index, branches, lower_using_switch_merge=False)
    keep_out_of_clusters(tf.nest.flatten(results)[0].op.inputs[0].op)
    return results


def replace_input(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    op._update_input(index, tensor)


def share_recording(tape: tf.GradientTape, other: Any) -> None:
    """Makes `other` a second view of `tape`, whether or not it has begun to record."""
    other.__dict__ = tape.__dict__
