/* A context is a group of ranks that is independent of the job that hvdrun_init joins. Its ranks
 * find each other through a channel that the caller provides. A process may have several contexts,
 * with or without a job. Contexts are for libraries with semantics of their own, such as
 * torch.distributed. Every function is thread-safe.
 *
 * A context accepts only CPU tensors and does not support HVDRUN_JOIN. Its process sets are looked
 * up with HVDRUN_FIND_PROCESS_SET instead of being added and removed. */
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
  /* The caller's broadcast from rank 0, which must wait until all ranks have called it. On rank 0,
   * `*invitation` holds the bytes to send. On the other ranks, the callback points `*invitation` at
   * the received bytes, which must stay valid until hvdrun_context_open returns. Return non-zero to
   * cancel the open. */
  int (*meet)(void* user, hvdrun_bytes* invitation);
  /* Works like hvdrun_init_options.interrupted. May be NULL. */
  int (*interrupted)(void* user);
  void* user;
} hvdrun_context_options;

/* Connects the ranks. After success, free the context with hvdrun_context_free. */
HVDRUN_API hvdrun_status hvdrun_context_open(const hvdrun_context_options* options,
                                             hvdrun_context* context);

/* Like hvdrun_leave, for a context. Rank 0 keeps coordinating the remaining ranks, even after it
 * has freed the context. */
HVDRUN_API hvdrun_status hvdrun_context_leave(hvdrun_context context, int32_t at_exit,
                                              int32_t timeout_ms);

/* Fails this rank's operations immediately. The other ranks' operations fail afterwards. */
HVDRUN_API void hvdrun_context_abort(hvdrun_context context);

/* Frees the handle. A context that this rank has not left stays open until the process exits. */
HVDRUN_API void hvdrun_context_free(hvdrun_context context);

/* Leaves all contexts. If the exit status `status` is 0, also waits until no rank needs this
 * process as its coordinator. This function runs automatically at exit, so call it only before
 * _exit. */
HVDRUN_API void hvdrun_contexts_exit(int32_t status);

/* The options that an operation in a context has in addition to its hvdrun_op. Every field defaults
 * to zero.
 *
 * In a context, a tensor is treated as a flat array: `splits` counts elements, and a reducescatter
 * divides elements. The ranks' shapes must still match, ignoring dimensions of size 1, except that
 * a one-dimensional tensor matches any shape with as many elements. An allgather of equal-sized
 * tensors, and an alltoall, may be given an output buffer. The exception to flattening is an
 * allgather without an output buffer: it keeps its rows, and their number may differ between
 * ranks. */
typedef struct hvdrun_call {
  size_t struct_size;
  /* The call as the program made it, such as "gather with root 2". All ranks of a collective must
   * give the same label. */
  const char* label;
  /* The file and line of the program's call, shown when a mismatch is reported. */
  const char* site;
  /* If one rank has submitted a collective and another has not done so within this time, the
   * collective fails with HVDRUN_ABORTED on all ranks, including the late ones. The context stays
   * usable. A transfer that is stuck for this long aborts the context. 0 means no timeout. */
  int64_t timeout_ms;
  /* For an alltoall with an output buffer: the number of elements to expect from each member. It
   * has hvdrun_op.split_count entries. */
  const int64_t* receive_splits;
  /* Non-zero makes a receive accept the first send from any rank. hvdrun_result_value then returns
   * the sender. */
  int32_t any_source;
} hvdrun_call;

/* Like hvdrun_submit and hvdrun_run, for a context. */
HVDRUN_API hvdrun_status hvdrun_context_submit(hvdrun_context context, const hvdrun_op* op,
                                               const hvdrun_call* call, hvdrun_handle* handle);
HVDRUN_API hvdrun_status hvdrun_context_run(hvdrun_context context, const hvdrun_op* op,
                                            const hvdrun_call* call, int32_t timeout_ms,
                                            hvdrun_handle* handle);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_CONTEXTS_H_ */
