/* Contexts: sets of ranks that meet through the caller's own channel, apart from the job of
 * hvdrun_init. A process may have several, beside that job or without it. They serve libraries
 * with rules of their own, such as torch.distributed. Every function is thread-safe.
 *
 * A context takes tensors on the CPU. It has no join, and finds process sets with
 * HVDRUN_FIND_PROCESS_SET in place of adding and removing them. */
#ifndef HVDRUN_CONTEXTS_H_
#define HVDRUN_CONTEXTS_H_

#include "hvdrun/hvdrun.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hvdrun_context_state* hvdrun_context;

typedef struct hvdrun_bytes {
  const char* data;
  size_t size;
} hvdrun_bytes;

typedef struct hvdrun_context_options {
  size_t struct_size;
  int32_t rank;
  int32_t size;
  /* Waits until all ranks have called it. Rank 0 is given `*invitation`, and the others set it to
   * those bytes, which must last until hvdrun_context_open returns. Non-zero gives up. */
  int (*meet)(void* user, hvdrun_bytes* invitation);
  /* As for hvdrun_init. It may be NULL. */
  int (*interrupted)(void* user);
  void* user;
} hvdrun_context_options;

/* Connects the ranks. On success the context must be freed. */
HVDRUN_API hvdrun_status hvdrun_context_open(const hvdrun_context_options* options,
                                             hvdrun_context* context);

/* As hvdrun_leave. Rank 0 goes on coordinating the ranks that stay, also after it has freed the
 * context. */
HVDRUN_API hvdrun_status hvdrun_context_leave(hvdrun_context context, int32_t at_exit,
                                              int32_t timeout_ms);

/* Fails this rank's operations at once, and then those of the other ranks. */
HVDRUN_API void hvdrun_context_abort(hvdrun_context context);

/* A context that has not been left stays open until the process exits. */
HVDRUN_API void hvdrun_context_free(hvdrun_context context);

/* Leaves all contexts and, with a status of 0, waits until no rank needs this one to coordinate it.
 * It runs at exit by itself: call it only before _exit. */
HVDRUN_API void hvdrun_contexts_exit(int32_t status);

/* What an operation in a context has beyond its hvdrun_op. Zero is the default of each field.
 *
 * A tensor counts as the run of its elements: those are what `splits` count, and what a
 * reducescatter divides. Ranks must agree on shapes, apart from dimensions of 1, unless a tensor is
 * flat. An allgather of equal tensors, and an alltoall, may be given an output. Only an allgather
 * without one keeps its rows, which may differ among the ranks. */
typedef struct hvdrun_call {
  size_t struct_size;
  /* What the program called, such as "gather with root 2". The ranks of a collective must agree. */
  const char* label;
  /* The program's file and line, for the report of a mismatch. */
  const char* site;
  /* A collective that some rank has not submitted this long after another fails with
   * HVDRUN_ABORTED on all ranks, the late ones too, and the context stays usable. A transfer that
   * is stuck for so long ends the context. */
  int64_t timeout_ms;
  /* An alltoall with an output: the elements to expect from each member, `split_count` of them. */
  const int64_t* receive_splits;
  /* A receive from whichever rank sends first. hvdrun_result_value is that rank. */
  int32_t any_source;
} hvdrun_call;

/* As hvdrun_submit and hvdrun_run. */
HVDRUN_API hvdrun_status hvdrun_context_submit(hvdrun_context context, const hvdrun_op* op,
                                               const hvdrun_call* call, hvdrun_handle* handle);
HVDRUN_API hvdrun_status hvdrun_context_run(hvdrun_context context, const hvdrun_op* op,
                                            const hvdrun_call* call, int32_t timeout_ms,
                                            hvdrun_handle* handle);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_CONTEXTS_H_ */
