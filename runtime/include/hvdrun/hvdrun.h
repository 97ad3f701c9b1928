/* The C API of hvdrun's collective runtime. Every function is thread-safe. */
#ifndef HVDRUN_HVDRUN_H_
#define HVDRUN_HVDRUN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HVDRUN_API __attribute__((visibility("default")))

/* Lets C++ hold, and so check, any number that a caller or a damaged message has put in an enum. */
#ifdef __cplusplus
#define HVDRUN_ANY_NUMBER : int32_t
#else
#define HVDRUN_ANY_NUMBER
#endif

typedef enum hvdrun_status HVDRUN_ANY_NUMBER {
  HVDRUN_OK = 0,
  /* A wait timed out. The operation goes on: wait again. */
  HVDRUN_PENDING = 1,
  /* Refused on this rank alone: a bad root, splits or process set, a name already in flight. */
  HVDRUN_INVALID_ARGUMENT = 2,
  /* The ranks disagreed. Every rank gets this, and the job stays usable. */
  HVDRUN_MISMATCH = 3,
  HVDRUN_NOT_INITIALIZED = 4,
  /* The operation needs a rank that has left; those among the other ranks still work. Or a rank
   * died or a transport failed, and only shutdown and init follow. */
  HVDRUN_ABORTED = 5,
  /* Valid, but not possible here, such as Adasum in a reducescatter. */
  HVDRUN_UNSUPPORTED = 6
} hvdrun_status;

/* Why this thread's last failing call failed. Valid until its next call. */
HVDRUN_API const char* hvdrun_last_error(void);
HVDRUN_API const char* hvdrun_version(void);

/* ---- The job ---- */

typedef struct hvdrun_ranks {
  const int32_t* ranks;
  int32_t count;
} hvdrun_ranks;

/* Zero is the default of each field. */
typedef struct hvdrun_init_options {
  size_t struct_size;
  /* Make a job of just these launched ranks, numbered in this order. Only they call init. */
  hvdrun_ranks members;
  /* Or: a pointer to an MPI_Comm whose processes make up the job. */
  const void* mpi_comm;
  /* Process sets that get the ids 1, 2, ... They must be the same on every rank. */
  const hvdrun_ranks* process_sets;
  int32_t process_set_count;
  /* Called about every 100 ms while init waits for others. Non-zero gives up: HVDRUN_ABORTED. */
  int (*interrupted)(void* user);
  void* user;
} hvdrun_init_options;

/* Joins the job, waiting for the other ranks however late they are. A program run alone is a job
 * of one. `options` may be NULL. Does nothing when already initialised. */
HVDRUN_API hvdrun_status hvdrun_init(const hvdrun_init_options* options);

/* Leaves the job: what was agreed completes, and this rank's other operations fail. The other
 * ranks go on, and only their operations that need this rank fail. It waits for no other rank's
 * call. hvdrun_init may follow. Also runs at exit; a no-op in a forked child.
 *
 * Rank 0 coordinates the others, so if it exits with 0 it first waits until they have left. */
HVDRUN_API void hvdrun_shutdown(void);

/* The same, for a language that has exit handlers of its own. The other ranks and the launcher
 * learn that this process is ending, so the launcher waits for its exit status. */
HVDRUN_API void hvdrun_shutdown_at_exit(void);

/* One of those two, for a caller that must stay responsive. Gives HVDRUN_PENDING if transfers are
 * still under way after `timeout_ms`: call it again. A negative timeout waits on. */
HVDRUN_API hvdrun_status hvdrun_leave(int32_t at_exit, int32_t timeout_ms);

typedef enum hvdrun_property {
  /* Known at any time. */
  HVDRUN_IS_INITIALIZED = 0,
  HVDRUN_GLOO_BUILT = 1,
  HVDRUN_MPI_BUILT = 2,
  HVDRUN_CUDA_BUILT = 3,
  HVDRUN_ROCM_BUILT = 4,
  HVDRUN_NCCL_VERSION = 5, /* 0 without NCCL or RCCL */
  HVDRUN_CALL_ABORTED = 6, /* whether a call since init has failed because the job has ended */
  /* Known once initialised. */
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
  /* It does not overflow if the result fits the type. Integers are truncated toward zero. */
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
  /* No tensor. It completes when all ranks have joined, and hvdrun_result_value is the last of
   * them. Meanwhile this rank leaves the others' allreduces unchanged, except that an average still
   * divides by the full size, and adds no rows to their allgathers. Barriers do not wait for it,
   * and other operations with it fail. */
  HVDRUN_JOIN = 6,
  /* One tensor. A send meets the peer's receive of the same name, in the order submitted, and
   * completes only then. Shape and type must agree. */
  HVDRUN_SEND = 7,
  HVDRUN_RECV = 8,
  /* On every rank of the job; no tensor. Adding takes `ranks`, and hvdrun_result_value is the new
   * id: the lowest free one. Removing takes `process_set`. */
  HVDRUN_ADD_PROCESS_SET = 9,
  HVDRUN_REMOVE_PROCESS_SET = 10,
  /* In a context, on one rank alone; no tensor. hvdrun_result_value is the id of the process set of
   * `ranks`, which is made if need be. Each member asks before it uses the set. */
  HVDRUN_FIND_PROCESS_SET = 11
} hvdrun_op_kind;

/* Dense and row-major. The memory must stay valid and unchanged until the operation is done. */
typedef struct hvdrun_tensor {
  const void* input; /* unused by a receive, and by a broadcast away from its root */
  /* Of the result's size. It may equal `input` for allreduce and broadcast. NULL asks for
   * `allocate`, or without that for memory that the handle owns. It must be NULL for allgather
   * and alltoall, whose size depends on the other ranks. */
  void* output;
  const int64_t* shape; /* of the input; copied at submission */
  int32_t ndim;
  hvdrun_dtype dtype;
} hvdrun_tensor;

typedef struct hvdrun_request* hvdrun_handle;

/* Start from hvdrun_op_defaults(). All but the tensors' memory is copied at submission. */
typedef struct hvdrun_op {
  size_t struct_size;
  hvdrun_op_kind kind;
  /* Operations match by name within a process set, in any order. NULL takes the next automatic
   * name, "<kind>.noname.<n>", counted per process set and kind. */
  const char* name;
  /* Non-zero lets a name be submitted again while in flight: the n-th use meets the n-th use. */
  int32_t queue_repeats;
  int32_t process_set; /* 0 is the whole job */
  /* Several tensors, of any types, make a grouped operation, which completes as one. */
  const hvdrun_tensor* tensors;
  int32_t tensor_count;
  hvdrun_reduction reduction;
  double prescale;
  double postscale;
  int32_t peer;          /* the root of a broadcast, or the other end; a rank of the whole job */
  const int64_t* splits; /* alltoall: rows for each member, or NULL for an even split */
  int32_t split_count;
  hvdrun_ranks ranks;

  /* Where all the tensors are. On a GPU, the inputs are read after the work now in `stream`, and
   * "done" means enqueued: order your stream after the result with hvdrun_stream_wait. */
  hvdrun_device device;
  int32_t device_index;
  void* stream;
  /* Non-zero for CPU tensors that may be copies of GPU ones. They can then meet other ranks' GPU
   * tensors, which go through host memory for this operation. */
  int32_t staged;

  /* Both callbacks run on any thread, perhaps before submit returns. They must not wait for
   * another operation, nor for a lock that a caller holds while it waits. */
  /* Memory for the result of tensor `index`. NULL, for a result that is not empty, fails the
   * operation on this rank alone with HVDRUN_INVALID_ARGUMENT. */
  void* (*allocate)(void* user, int32_t index, const int64_t* shape, int32_t ndim);
  /* Called once, if submission succeeded. It may read the handle's results and release it. */
  void (*done)(void* user, hvdrun_handle handle, hvdrun_status status, const char* error);
  void* user;

  /* Non-zero on a send and a receive that are submitted together. On a GPU the two then start
   * together where they can, so that all links of a ring are busy at once. */
  int32_t exchange;
  /* Non-zero if no later work in `stream` uses the memory that `allocate` gives. Otherwise an
   * operation on a GPU also waits for what has entered the stream by the time of that call. */
  int32_t allocates_idle_memory;
} hvdrun_op;

/* An average on the CPU over the whole job, with scale factors of 1. */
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

/* The operation's status, or HVDRUN_PENDING after `timeout_ms`. 0 polls; negative waits on. The
 * caller may do the runtime's work meanwhile, and overrun the timeout by half a second. */
HVDRUN_API hvdrun_status hvdrun_wait(hvdrun_handle handle, int32_t timeout_ms);

/* Whether the operation has ended, well or not. Unlike hvdrun_wait, it shows the program no error,
 * so the launcher is told of none. It never waits. */
HVDRUN_API int32_t hvdrun_has_ended(hvdrun_handle handle);

/* Submit and wait in one, which is quicker: no other thread is woken. `*handle` is NULL if the
 * submission was refused, and must be released otherwise. */
HVDRUN_API hvdrun_status hvdrun_run(const hvdrun_op* op, int32_t timeout_ms, hvdrun_handle* handle);

/* After success. `output`, `shape`, `ndim` and `dtype` describe the result of tensor `index`.
 * Memory that the handle owns is 64-byte aligned and lasts until release, past shutdown too. */
HVDRUN_API hvdrun_status hvdrun_result(hvdrun_handle handle, int32_t index, hvdrun_tensor* result);
/* After a successful alltoall or allgather: the rows of tensor 0 that came from each member. */
HVDRUN_API const int64_t* hvdrun_result_splits(hvdrun_handle handle, int32_t* count);
HVDRUN_API int32_t hvdrun_result_value(hvdrun_handle handle);

/* After success on a GPU: later work in `stream` waits for the result. The host does not. Memory
 * that the handle owns is on the GPU, and lasts for the work that is in these streams at release;
 * they must still exist then. */
HVDRUN_API hvdrun_status hvdrun_stream_wait(hvdrun_handle handle, void* stream);

/* As hvdrun_wait, but on a GPU it is pending until the device has finished with the tensors. Their
 * memory must last that long, unless it is freed in a stream that has waited for the result. It
 * gives HVDRUN_ABORTED if the job ended between "done" and then. */
HVDRUN_API hvdrun_status hvdrun_device_wait(hvdrun_handle handle, int32_t timeout_ms);

/* For language bindings, before hvdrun_stream_wait. It is pending for as long as the operation can
 * still fail on the GPU, so that the program never computes with the values of one that does. With
 * HOROVOD_ENABLE_ASYNC_COMPLETION=1 it is hvdrun_wait, and such a failure ends the process. */
HVDRUN_API hvdrun_status hvdrun_wait_for_use(hvdrun_handle handle, int32_t timeout_ms);

/* Releasing a pending operation does not cancel it. */
HVDRUN_API void hvdrun_release(hvdrun_handle handle);

/* Copies between the host and a device, either way, after the work now in `stream`, and waits for
 * that. For small things such as splits. It needs no job. */
HVDRUN_API hvdrun_status hvdrun_copy(hvdrun_device device, int32_t device_index, void* stream,
                                     void* to, const void* from, size_t bytes);

/* The `device_index` of the GPU that `stream` belongs to. It needs no job. */
HVDRUN_API hvdrun_status hvdrun_stream_device(hvdrun_device device, void* stream,
                                              int32_t* device_index);

/* ---- Process sets ---- */

/* Each writes at most `capacity` values, ascending, and sets `*count` to how many there are. */
HVDRUN_API hvdrun_status hvdrun_process_set_ids(int32_t* ids, int32_t capacity, int32_t* count);
HVDRUN_API hvdrun_status hvdrun_process_set_ranks(int32_t id, int32_t* ranks, int32_t capacity,
                                                  int32_t* count);

/* ---- Timeline ---- */

/* Rank 0 writes the file; elsewhere these do nothing. It parses as soon as stop returns. */
HVDRUN_API hvdrun_status hvdrun_start_timeline(const char* path, int32_t mark_cycles);
HVDRUN_API hvdrun_status hvdrun_stop_timeline(void);

/* ---- Reports of a job that stands still ---- */

typedef struct hvdrun_inspection {
  /* Given: the pthread_t of each thread in a wait, and whether operations with `done` are pending.
   */
  const uint64_t* waiting_threads;
  int32_t waiting_thread_count;
  int32_t has_callbacks;
  /* To fill in. */
  char site[512];          /* the user's file and line that waits */
  char stack[4096];        /* a line for each call */
  char other_threads[256]; /* the names of those that could still submit; empty if none could */
  int32_t no_thread_waits; /* set if no thread waits for an operation, even through a framework */
} hvdrun_inspection;

/* Runs on a thread of its own, about once a second while any rank waits long. 0 means unknown. */
typedef int (*hvdrun_inspector)(hvdrun_inspection* inspection);

/* For language bindings. Without an inspector, a deadlock is reported but does not end the job by
 * default, since another thread might yet submit. */
HVDRUN_API void hvdrun_set_inspector(hvdrun_inspector inspector);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_HVDRUN_H_ */
