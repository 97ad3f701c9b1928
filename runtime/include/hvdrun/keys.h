/* Keys that let a program authenticate messages between the ranks of its job. */
#ifndef HVDRUN_KEYS_H_
#define HVDRUN_KEYS_H_

#include "hvdrun/hvdrun.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HVDRUN_KEY_BYTES 32

/* Derives a key from the job's secret. All ranks get the same key for the same `purpose`, without
 * any communication. Derive the key again after each hvdrun_init, which may change the secret.
 * Thread-safe. */
HVDRUN_API hvdrun_status hvdrun_derive_key(const char* purpose, uint8_t key[HVDRUN_KEY_BYTES]);

#ifdef __cplusplus
}
#endif

#endif /* HVDRUN_KEYS_H_ */
