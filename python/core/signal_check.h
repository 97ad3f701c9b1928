#pragma once

#include <Python.h>

#include <thread>

namespace hvdrun::python {

/// Lets signal handlers run while a call without the GIL waits for other ranks.
struct SignalCheck {
  PyThreadState* state = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  bool raised = false;

  static int interrupted(void* user) {
    auto& check = *static_cast<SignalCheck*>(user);
    if (!check.raised && check.thread == std::this_thread::get_id()) {
      PyEval_RestoreThread(check.state);
      check.raised = PyErr_CheckSignals() < 0;
      check.state = PyEval_SaveThread();
    }
    return check.raised;
  }
};

}  // namespace hvdrun::python
