/* Times the collectives of workers/collectives.py from C. Link it with bare_mpi.c or bare_hvdrun.c.
 *
 *     PROGRAM SECONDS KIND:BYTES...
 */

#include "time_collectives.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBatches = 3 };
static int rank, size;

static void fail(const char* what, const char* kind) {
  fprintf(stderr, "%s %s\n", what, kind);
  exit(1);
}

static enum Kind kind_named(const char* name) {
  enum Kind kind = kAllreduce;
  while (strcmp(name, kKindNames[kind]) != 0) {
    if (++kind == kKindCount) fail("there is no collective", name);
  }
  return kind;
}

/* Each rank has given its rank + 1. */
static void check_result(enum Kind kind, const float* result, int count) {
  const int part = count / size;
  for (int i = 0; i < (kind == kReducescatter ? part : count); ++i) {
    int expected = size * (size + 1) / 2;
    if (kind == kBroadcast) expected = 1;
    if (kind == kAllgather || kind == kAlltoall) expected = i / part + 1;
    if (result[i] != (float)expected) fail("wrong result of", kKindNames[kind]);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double time_per_call(enum Kind kind, float* data, float* result, int count, int calls) {
  mean(0);
  const double start = now();
  for (int i = 0; i < calls; ++i) collective(kind, data, result, count);
  return mean((now() - start) / calls);
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double measure(enum Kind kind, int count, double seconds) {
  float* data = malloc(count * sizeof(float));
  float* result = malloc(count * sizeof(float));
  for (int i = 0; i < count; ++i) data[i] = result[i] = (float)(rank + 1);
  collective(kind, data, result, count);
  check_result(kind, result, count);
  memset(result, 0, count * sizeof(float));

  int calls = 1;
  while (calls * time_per_call(kind, data, result, count, calls) < seconds / kBatches / 2) {
    calls *= 2;
  }
  double times[kBatches];
  for (int i = 0; i < kBatches; ++i) times[i] = time_per_call(kind, data, result, count, calls);
  qsort(times, kBatches, sizeof times[0], ascending);
  free(data);
  free(result);
  return times[kBatches / 2];
}

int main(int argc, char** argv) {
  open_library(&rank, &size);
  for (int i = 2; i < argc; ++i) {
    const enum Kind kind = kind_named(strtok(argv[i], ":"));
    const long bytes = strtol(strtok(NULL, ":"), NULL, 10);
    const double time = measure(kind, (int)(bytes / sizeof(float)), strtod(argv[1], NULL));
    if (rank == 0) printf("FIGURE [\"%s:%ld:float32\", %g]\n", kKindNames[kind], bytes, time);
  }
  close_library();
  return 0;
}
