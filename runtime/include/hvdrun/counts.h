/* Counts of the operations that this process has submitted. */
#ifndef HVDRUN_COUNTS_H_
#define HVDRUN_COUNTS_H_

#include "hvdrun/hvdrun.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns how many broadcasts this process has submitted, to the job or to any context. It includes
 * those of compiled code, which a framework's binding does not see. hvdrun_init and hvdrun_shutdown
 * do not reset it. Thread-safe. */
HVDRUN_API int64_t hvdrun_broadcast_count(void);

/* Returns how many joins this process has submitted since hvdrun_init, including those of compiled
 * code. Thread-safe. */
HVDRUN_API int64_t hvdrun_join_count(void);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_COUNTS_H_ */
