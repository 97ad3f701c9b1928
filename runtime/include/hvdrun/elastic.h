/* The part of the C API that an elastic job adds. Every function is thread-safe.
 *
 * A round is the time for which the ranks stay the same. When a rank is lost, operations fail with
 * HVDRUN_ABORTED. After hvdrun_shutdown, hvdrun_init then waits for the next round, in which the
 * rank and the size may differ. Rank 0 is one that has reported HVDRUN_HOLDS_STATE. */
#ifndef HVDRUN_ELASTIC_H_
#define HVDRUN_ELASTIC_H_

#include "hvdrun/hvdrun.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum hvdrun_elastic_state {
  HVDRUN_NOT_ELASTIC = 0,
  HVDRUN_ROUND_RUNNING = 1,
  /* Hosts are to join or leave. The ranks should agree on a good moment, and all shut down. */
  HVDRUN_ROUND_CHANGING = 2,
  HVDRUN_ROUND_OVER = 3,
  /* hvdrun_init has failed since the job goes on without this process, which should exit with 0. */
  HVDRUN_DISMISSED = 4
} hvdrun_elastic_state;

/* What this rank knows; another may not know it yet. It never waits. */
HVDRUN_API hvdrun_elastic_state hvdrun_elastic_get_state(void);

typedef enum hvdrun_elastic_event {
  HVDRUN_HOLDS_STATE = 0, /* once in each round, when this rank has the job's state */
  HVDRUN_COMMITTED = 1,   /* once in each round, from any rank: training has made progress */
  HVDRUN_MET_ERROR = 2    /* this rank leaves the round because of `text` */
} hvdrun_elastic_event;

/* Tells the launcher. `text` may be NULL. The runtime reports the cause of HVDRUN_ABORTED by
 * itself, and HVDRUN_MET_ERROR does nothing after that. */
HVDRUN_API hvdrun_status hvdrun_elastic_report(hvdrun_elastic_event event, const char* text);

/* Says that this rank has finished training, and waits until all have. HVDRUN_ABORTED if the round
 * ends first. `interrupted` is as for hvdrun_init, and may be NULL. */
HVDRUN_API hvdrun_status hvdrun_elastic_finish(int (*interrupted)(void* user), void* user);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_ELASTIC_H_ */
