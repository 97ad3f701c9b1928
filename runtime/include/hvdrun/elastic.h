/* The C API for elastic jobs. Every function is thread-safe.
 *
 * A round is a period in which the set of ranks stays the same. When a rank is lost, operations
 * fail with HVDRUN_ABORTED. The program then calls hvdrun_shutdown and hvdrun_init, which waits for
 * the next round. The rank and the size may differ in that round, and its rank 0 is a worker that
 * has reported HVDRUN_HOLDS_STATE. */
#ifndef HVDRUN_ELASTIC_H_
#define HVDRUN_ELASTIC_H_

#include "hvdrun/hvdrun.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum hvdrun_elastic_state {
  HVDRUN_NOT_ELASTIC = 0,
  HVDRUN_ROUND_RUNNING = 1,
  /* Hosts are waiting to join or leave. The ranks should agree on a safe point, and all call
   * hvdrun_shutdown there. */
  HVDRUN_ROUND_CHANGING = 2,
  HVDRUN_ROUND_OVER = 3,
  /* hvdrun_init failed because the job continues without this process, which should exit with
   * status 0. */
  HVDRUN_DISMISSED = 4
} hvdrun_elastic_state;

/* Returns the state as this rank knows it; other ranks may learn of a change later. Never
 * blocks. */
HVDRUN_API hvdrun_elastic_state hvdrun_elastic_get_state(void);

typedef enum hvdrun_elastic_event {
  HVDRUN_HOLDS_STATE = 0, /* Report once per round, when this rank has the training state. */
  HVDRUN_COMMITTED = 1,   /* Report once per round, from any rank, after training progress. */
  HVDRUN_MET_ERROR = 2    /* This rank is leaving the round because of the error in `text`. */
} hvdrun_elastic_event;

/* Reports an event to the launcher. `text` may be NULL. The runtime itself reports the cause of an
 * HVDRUN_ABORTED, after which HVDRUN_MET_ERROR is ignored. */
HVDRUN_API hvdrun_status hvdrun_elastic_report(hvdrun_elastic_event event, const char* text);

/* Declares that this rank has finished training, and waits until all ranks have. Returns
 * HVDRUN_ABORTED if the round ends first. `interrupted` works like hvdrun_init_options.interrupted,
 * and may be NULL. */
HVDRUN_API hvdrun_status hvdrun_elastic_finish(int (*interrupted)(void* user), void* user);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_ELASTIC_H_ */
