#pragma once

#include "hvdrun/hvdrun.h"

/// With the GIL held: sets Python's error to the exception that a handler has raised, if any.
extern "C" HVDRUN_API void hvdrun_raise_from_signal_handler();

namespace hvdrun::xla {

/// Whether this is the thread on which Python runs its signal handlers.
bool is_python_main_thread();

/// Runs the handlers of the signals that have arrived, on the main thread. False if one raises.
/// Its exception is then kept for hvdrun_raise_from_signal_handler(), so give up and return.
bool run_python_signal_handlers();

}  // namespace hvdrun::xla
