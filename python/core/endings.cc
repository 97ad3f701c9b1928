#include "python/core/endings.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "python/core/values.h"

namespace hvdrun::python {
namespace {

struct Endings {
  std::mutex mutex;
  std::condition_variable posted;
  std::multimap<hvdrun_handle, int64_t> watched;
  std::deque<int64_t> tokens;

  /// With the mutex held.
  void post(int64_t token) {
    tokens.push_back(token);
    posted.notify_one();
  }

  int64_t take() {
    std::unique_lock lock(mutex);
    posted.wait(lock, [&] { return !tokens.empty(); });
    const int64_t token = tokens.front();
    tokens.pop_front();
    return token;
  }
};

// Never destroyed: a daemon thread may be waiting in it when static destructors run.
Endings* endings = new Endings;

}  // namespace

void note_ending(void* /*user*/, hvdrun_handle handle, hvdrun_status /*status*/,
                 const char* /*error*/) {
  const std::lock_guard lock(endings->mutex);
  const auto [first, last] = endings->watched.equal_range(handle);
  for (auto entry = first; entry != last; ++entry) endings->post(entry->second);
  endings->watched.erase(first, last);
}

void watch_ending(hvdrun_handle handle, int64_t token) {
  const std::lock_guard lock(endings->mutex);
  if (hvdrun_has_ended(handle) != 0) return endings->post(token);
  endings->watched.emplace(handle, token);
}

void forget_endings() { endings = new Endings; }

PyObject* next_ending(PyObject*, PyObject*) {
  PyThreadState* thread = PyEval_SaveThread();
  const int64_t token = endings->take();
  PyEval_RestoreThread(thread);
  return PyLong_FromLongLong(token);
}

PyObject* post_ending(PyObject*, PyObject* token_object) {
  int64_t token = 0;
  if (!read_int(token_object, token)) return nullptr;
  const std::lock_guard lock(endings->mutex);
  endings->post(token);
  Py_RETURN_NONE;
}

}  // namespace hvdrun::python
