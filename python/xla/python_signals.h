#pragma once

#include "hvdrun/hvdrun.h"

/// Sets Python's error to the exception that run_python_signal_handlers() saved, if any. Needs the
/// GIL.
extern "C" HVDRUN_API void hvdrun_raise_from_signal_handler();

namespace hvdrun::xla {

/// Whether this is the thread on which Python runs its signal handlers.
bool is_python_main_thread();

/// Runs Python's handlers for pending signals. Call it on the main thread. If a handler raises,
/// saves the exception for hvdrun_raise_from_signal_handler() and returns false; the caller should
/// then stop waiting and return.
bool run_python_signal_handlers();

}  // namespace hvdrun::xla
