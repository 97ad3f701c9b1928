/* The C API of hvdrun's collective runtime. Every function is thread-safe. */
#ifndef HVDRUN_HVDRUN_H_
#define HVDRUN_HVDRUN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HVDRUN_API __attribute__((visibility("default")))

/* In C++, gives an enum a fixed underlying type, so that an out-of-range value from a caller or a
 * corrupt message can be stored and validated without undefined behaviour. */
#ifdef __cplusplus
#define HVDRUN_ANY_NUMBER : int32_t
#else
#define HVDRUN_ANY_NUMBER
#endif

typedef enum hvdrun_status HVDRUN_ANY_NUMBER {
  HVDRUN_OK = 0,
  /* The wait timed out, and the operation is still in progress. Wait again. */
  HVDRUN_PENDING = 1,
  /* Only this rank rejected the call: for example, the root, the splits or the process set is
   * invalid, or an operation with the same name is still in flight. */
  HVDRUN_INVALID_ARGUMENT = 2,
  /* The ranks submitted incompatible operations. Every rank of the operation gets this status, and
   * the job stays usable. */
  HVDRUN_MISMATCH = 3,
  HVDRUN_NOT_INITIALIZED = 4,
  /* Either the operation needs a rank that has left, in which case operations among the remaining
   * ranks still work; or a rank died or a transport failed, in which case the program must call
   * hvdrun_shutdown and hvdrun_init before any further operation. */
  HVDRUN_ABORTED = 5,
  /* The arguments are valid, but their combination is not supported, such as Adasum in a
   * reducescatter. */
  HVDRUN_UNSUPPORTED = 6
} hvdrun_status;

/* Returns the error message of the last call that failed on this thread. The string is valid until
 * the thread's next API call. */
HVDRUN_API const char* hvdrun_last_error(void);
HVDRUN_API const char* hvdrun_version(void);

/* ---- The job ---- */

typedef struct hvdrun_ranks {
  const int32_t* ranks;
  int32_t count;
} hvdrun_ranks;

/* Every field defaults to zero. */
typedef struct hvdrun_init_options {
  size_t struct_size;
  /* Restricts the job to these launched ranks, renumbered in this order. Only the listed ranks call
   * hvdrun_init. */
  hvdrun_ranks members;
  /* An alternative to `members`: a pointer to an MPI_Comm whose processes make up the job. */
  const void* mpi_comm;
  /* Process sets that get the ids 1, 2, ... They must be the same on every rank. */
  const hvdrun_ranks* process_sets;
  int32_t process_set_count;
  /* Called about every 100 ms while hvdrun_init waits for other ranks. If the callback returns
   * non-zero, hvdrun_init stops waiting and returns HVDRUN_ABORTED. */
  int (*interrupted)(void* user);
  void* user;
} hvdrun_init_options;

/* Joins the job, waiting for the other ranks however late they are. A program started without a
 * launcher is a job with one rank. `options` may be NULL. Does nothing if already initialised. */
HVDRUN_API hvdrun_status hvdrun_init(const hvdrun_init_options* options);

/* Leaves the job. Operations that have already been matched across the ranks complete, and this
 * rank's other operations fail. The other ranks continue, and only their operations that need this
 * rank fail. The call does not wait for other ranks to shut down, and hvdrun_init may be called
 * again afterwards. It also runs at exit, and does nothing in a forked child.
 *
 * Rank 0 coordinates the other ranks, so when it exits with status 0, it first waits until they
 * have left. */
HVDRUN_API void hvdrun_shutdown(void);

/* Like hvdrun_shutdown, for a language that runs exit handlers of its own. It also tells the other
 * ranks and the launcher that this process is exiting, so the launcher waits for the exit
 * status. */
HVDRUN_API void hvdrun_shutdown_at_exit(void);

/* hvdrun_shutdown, or hvdrun_shutdown_at_exit if `at_exit` is non-zero, with a timeout for a caller
 * that must stay responsive. Returns HVDRUN_PENDING if transfers are still in progress after
 * `timeout_ms`; call it again in that case. A negative timeout waits indefinitely. */
HVDRUN_API hvdrun_status hvdrun_leave(int32_t at_exit, int32_t timeout_ms);

typedef enum hvdrun_property {
  /* Available at any time. */
  HVDRUN_IS_INITIALIZED = 0,
  HVDRUN_GLOO_BUILT = 1,
  HVDRUN_MPI_BUILT = 2,
  HVDRUN_CUDA_BUILT = 3,
  HVDRUN_ROCM_BUILT = 4,
  HVDRUN_NCCL_VERSION = 5, /* 0 without NCCL or RCCL */
  HVDRUN_CALL_ABORTED = 6, /* whether a call since init has failed because the job has ended */
  /* Available after hvdrun_init. */
  HVDRUN_RANK = 16,
  HVDRUN_SIZE = 17,
  HVDRUN_LOCAL_RANK = 18,
  HVDRUN_LOCAL_SIZE = 19,
  HVDRUN_CROSS_RANK = 20,
  HVDRUN_CROSS_SIZE = 21,
  HVDRUN_IS_HOMOGENEOUS = 22,
  HVDRUN_GLOO_ENABLED = 23,
  HVDRUN_MPI_ENABLED = 24,
  HVDRUN_MPI_THREADS_SUPPORTED = 25
} hvdrun_property;

HVDRUN_API hvdrun_status hvdrun_get(hvdrun_property property, int32_t* value);

/* ---- Operations ---- */

typedef enum hvdrun_dtype HVDRUN_ANY_NUMBER {
  HVDRUN_UINT8 = 0,
  HVDRUN_INT8 = 1,
  HVDRUN_UINT16 = 2,
  HVDRUN_INT16 = 3,
  HVDRUN_INT32 = 4,
  HVDRUN_INT64 = 5,
  HVDRUN_FLOAT16 = 6,
  HVDRUN_FLOAT32 = 7,
  HVDRUN_FLOAT64 = 8,
  HVDRUN_BOOL = 9, /* one byte; sum and max are "or", product and min are "and" */
  HVDRUN_BFLOAT16 = 10,
  HVDRUN_COMPLEX64 = 11, /* complex types have no min or max */
  HVDRUN_COMPLEX128 = 12,
  HVDRUN_UINT32 = 13,
  HVDRUN_UINT64 = 14
} hvdrun_dtype;

typedef enum hvdrun_reduction HVDRUN_ANY_NUMBER {
  /* An average does not overflow if the result fits the type. Integers are truncated toward
   * zero. */
  HVDRUN_AVERAGE = 0,
  HVDRUN_SUM = 1,    /* Integers wrap. */
  HVDRUN_ADASUM = 2, /* For an allreduce of real floats, among any number of ranks. */
  HVDRUN_MIN = 3,
  HVDRUN_MAX = 4,
  HVDRUN_PRODUCT = 5
} hvdrun_reduction;

typedef enum hvdrun_device HVDRUN_ANY_NUMBER {
  HVDRUN_CPU = 0,
  HVDRUN_CUDA = 1,
  HVDRUN_ROCM = 2
} hvdrun_device;

typedef enum hvdrun_op_kind HVDRUN_ANY_NUMBER {
  HVDRUN_ALLREDUCE = 0,
  HVDRUN_ALLGATHER = 1,
  HVDRUN_BROADCAST = 2,
  HVDRUN_ALLTOALL = 3, /* one tensor */
  HVDRUN_REDUCESCATTER = 4,
  HVDRUN_BARRIER = 5, /* no tensor */
  /* Takes no tensor. Completes when all ranks have joined, and hvdrun_result_value returns the last
   * rank that joined. While this rank waits in the join, it contributes the identity to the other
   * ranks' allreduces (an average still divides by the full size) and no rows to their allgathers.
   * Barriers do not wait for this rank, and any other operation that involves it fails. */
  HVDRUN_JOIN = 6,
  /* Each takes one tensor. A send is matched with the peer's receive of the same name, in
   * submission order, and does not complete before it is matched. Shape and type must be equal. */
  HVDRUN_SEND = 7,
  HVDRUN_RECV = 8,
  /* Every rank of the job must submit these; they take no tensor. Adding reads `ranks`, and
   * hvdrun_result_value returns the new set's id, which is the lowest free id. Removing reads
   * `process_set`. */
  HVDRUN_ADD_PROCESS_SET = 9,
  HVDRUN_REMOVE_PROCESS_SET = 10,
  /* For contexts only. It takes no tensor and does not wait for other ranks. hvdrun_result_value
   * returns the id of the process set made up of `ranks`, which is created if necessary. Each
   * member must look the set up before using it. */
  HVDRUN_FIND_PROCESS_SET = 11
} hvdrun_op_kind;

/* Dense and row-major. The memory must stay valid and unchanged until the operation is done. */
typedef struct hvdrun_tensor {
  const void* input; /* Ignored by a receive, and by a broadcast on ranks other than the root. */
  /* A buffer of the result's size. It may equal `input` for allreduce and broadcast. If it is NULL,
   * the result goes to memory from hvdrun_op.allocate or, without that callback, to memory that the
   * handle owns. It must be NULL for allgather and alltoall, whose result size depends on the other
   * ranks. */
  void* output;
  const int64_t* shape; /* The input's shape, copied at submission. */
  int32_t ndim;
  hvdrun_dtype dtype;
} hvdrun_tensor;

typedef struct hvdrun_request* hvdrun_handle;

/* Initialise this struct with hvdrun_op_defaults(). Submission copies everything except the
 * tensors' data. */
typedef struct hvdrun_op {
  size_t struct_size;
  hvdrun_op_kind kind;
  /* Operations match by name within a process set, in any order. NULL takes the next automatic
   * name, "<kind>.noname.<n>", counted per process set and kind. */
  const char* name;
  /* Non-zero allows a name to be submitted again while it is in flight. The n-th use of the name on
   * this rank matches its n-th use on the other ranks. */
  int32_t queue_repeats;
  int32_t process_set; /* 0 is the whole job */
  /* Several tensors, of any types, form a grouped operation, which completes as a whole. */
  const hvdrun_tensor* tensors;
  int32_t tensor_count;
  hvdrun_reduction reduction;
  double prescale;
  double postscale;
  int32_t peer; /* A broadcast's root, or the peer of a send or receive, as a global rank. */
  const int64_t* splits; /* alltoall: rows for each member, or NULL for an even split */
  int32_t split_count;
  hvdrun_ranks ranks;

  /* The device that holds all the tensors. On a GPU, the inputs are read after the work that is in
   * `stream` at submission, and the operation counts as done once it is enqueued. Use
   * hvdrun_stream_wait to order your stream after the result. */
  hvdrun_device device;
  int32_t device_index;
  void* stream;
  /* Non-zero for CPU tensors that may be copies of GPU tensors. They can then be matched with other
   * ranks' GPU tensors, which go through host memory for this operation. */
  int32_t staged;

  /* `allocate` and `done` may run on any thread, possibly before submission returns. They must not
   * wait for another operation, or for a lock that a thread holds while it waits for an
   * operation. */
  /* Returns memory for the result of tensor `index`. Returning NULL for a non-empty result fails
   * the operation with HVDRUN_INVALID_ARGUMENT, on this rank only. */
  void* (*allocate)(void* user, int32_t index, const int64_t* shape, int32_t ndim);
  /* Called once when the operation ends, if submission succeeded. The callback may read the results
   * and release the handle. */
  void (*done)(void* user, hvdrun_handle handle, hvdrun_status status, const char* error);
  void* user;

  /* Set to non-zero on a send and a receive that are submitted together. On a GPU the two then
   * start together where possible, so that all links of a ring are busy at once. */
  int32_t exchange;
  /* Non-zero promises that no work enqueued in `stream` after submission uses the memory that
   * `allocate` returns. Otherwise a GPU operation also waits for all work that is in the stream
   * when `allocate` is called. */
  int32_t allocates_idle_memory;
} hvdrun_op;

/* Returns an operation with the defaults: CPU tensors, the whole job, HVDRUN_AVERAGE, and scale
 * factors of 1. */
static inline hvdrun_op hvdrun_op_defaults(hvdrun_op_kind kind) {
#ifdef __cplusplus
  hvdrun_op op = {};
#else
  hvdrun_op op = {0};
#endif
  op.struct_size = sizeof op;
  op.kind = kind;
  op.prescale = 1;
  op.postscale = 1;
  return op;
}

/* Starts an operation and never blocks. On success the handle must be released. */
HVDRUN_API hvdrun_status hvdrun_submit(const hvdrun_op* op, hvdrun_handle* handle);

/* Returns the operation's status, or HVDRUN_PENDING after `timeout_ms`. A timeout of 0 polls, and a
 * negative timeout waits indefinitely. The calling thread may run transfers while it waits, and so
 * may overrun the timeout by up to half a second. */
HVDRUN_API hvdrun_status hvdrun_wait(hvdrun_handle handle, int32_t timeout_ms);

/* Returns non-zero if the operation has succeeded or failed. Never blocks. Unlike hvdrun_wait, it
 * does not expose an error to the program, so no failure is reported to the launcher. */
HVDRUN_API int32_t hvdrun_has_ended(hvdrun_handle handle);

/* Combines hvdrun_submit and hvdrun_wait, and is faster because no other thread has to be woken.
 * `*handle` is NULL if the submission was rejected, and must be released otherwise. */
HVDRUN_API hvdrun_status hvdrun_run(const hvdrun_op* op, int32_t timeout_ms, hvdrun_handle* handle);

/* Call after success. Sets `output`, `shape`, `ndim` and `dtype` in `*result` to describe the
 * result of tensor `index`. Memory that the handle owns is 64-byte aligned and stays valid until
 * hvdrun_release, even after shutdown. */
HVDRUN_API hvdrun_status hvdrun_result(hvdrun_handle handle, int32_t index, hvdrun_tensor* result);
/* After a successful alltoall or allgather, returns the number of rows of tensor 0 that came from
 * each member. */
HVDRUN_API const int64_t* hvdrun_result_splits(hvdrun_handle handle, int32_t* count);
HVDRUN_API int32_t hvdrun_result_value(hvdrun_handle handle);

/* Call after a GPU operation has succeeded. Makes later work in `stream` wait for the result,
 * without blocking the host. Result memory that the handle owns is on the GPU. It stays valid for
 * all work that was enqueued before hvdrun_release in any stream passed to this function. Those
 * streams must still exist when the handle is released. */
HVDRUN_API hvdrun_status hvdrun_stream_wait(hvdrun_handle handle, void* stream);

/* Like hvdrun_wait, but a GPU operation stays pending until the device has finished with its
 * tensors. The tensors' memory must stay valid until then, unless it is freed in a stream that has
 * waited for the result. Returns HVDRUN_ABORTED if the job ended after the operation was enqueued
 * and before the device finished it. */
HVDRUN_API hvdrun_status hvdrun_device_wait(hvdrun_handle handle, int32_t timeout_ms);

/* For language bindings, to call before hvdrun_stream_wait. Like hvdrun_wait, but the operation
 * stays pending for as long as it can still fail on the GPU, so the program never computes with the
 * result of a failed operation. With HOROVOD_ENABLE_ASYNC_COMPLETION=1 this function is the same as
 * hvdrun_wait, and such a failure ends the process. */
HVDRUN_API hvdrun_status hvdrun_wait_for_use(hvdrun_handle handle, int32_t timeout_ms);

/* Releasing a pending operation does not cancel it. */
HVDRUN_API void hvdrun_release(hvdrun_handle handle);

/* Copies between host and device memory, in either direction, after the work that is already in
 * `stream`, and waits for the copy. It is meant for small data such as splits. Works without
 * hvdrun_init. */
HVDRUN_API hvdrun_status hvdrun_copy(hvdrun_device device, int32_t device_index, void* stream,
                                     void* to, const void* from, size_t bytes);

/* Sets `*device_index` to the GPU that `stream` belongs to. Works without hvdrun_init. */
HVDRUN_API hvdrun_status hvdrun_stream_device(hvdrun_device device, void* stream,
                                              int32_t* device_index);

/* ---- Process sets ---- */

/* Each function writes at most `capacity` values, in ascending order, and sets `*count` to the
 * total number of values, which may exceed `capacity`. */
HVDRUN_API hvdrun_status hvdrun_process_set_ids(int32_t* ids, int32_t capacity, int32_t* count);
HVDRUN_API hvdrun_status hvdrun_process_set_ranks(int32_t id, int32_t* ranks, int32_t capacity,
                                                  int32_t* count);

/* ---- Timeline ---- */

/* Rank 0 writes the file; on other ranks these functions do nothing. The file is valid JSON as soon
 * as hvdrun_stop_timeline returns. */
HVDRUN_API hvdrun_status hvdrun_start_timeline(const char* path, int32_t mark_cycles);
HVDRUN_API hvdrun_status hvdrun_stop_timeline(void);

/* ---- Hang reports ---- */

typedef struct hvdrun_inspection {
  /* Inputs: the pthread_t of each thread that is waiting for an operation, and whether any pending
   * operation has a `done` callback. */
  const uint64_t* waiting_threads;
  int32_t waiting_thread_count;
  int32_t has_callbacks;
  /* Outputs, which the inspector fills in. */
  char site[512];          /* The file and line at which the user's code waits. */
  char stack[4096];        /* One line per stack frame. */
  char other_threads[256]; /* Names of threads that could still submit, or empty. */
  int32_t no_thread_waits; /* Set if no thread waits for an operation, even in a framework. */
} hvdrun_inspection;

/* Describes the program's threads. It is called on a separate thread, about once a second while any
 * rank is in a long wait. Returns non-zero if it filled in the outputs, and 0 if it cannot tell. */
typedef int (*hvdrun_inspector)(hvdrun_inspection* inspection);

/* For language bindings. Without an inspector, a deadlock is reported but by default does not end
 * the job, because another thread might still submit an operation. */
HVDRUN_API void hvdrun_set_inspector(hvdrun_inspector inspector);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_HVDRUN_H_ */
