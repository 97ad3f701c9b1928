#pragma once

namespace hvdrun::xla {

/// Whether this is the thread on which Python runs its signal handlers.
bool is_python_main_thread();

/// Runs the handlers of the signals that have arrived, on the main thread. False if one raises.
/// Its exception is then raised again as soon as Python code runs, so give up and return.
bool run_python_signal_handlers();

}  // namespace hvdrun::xla
