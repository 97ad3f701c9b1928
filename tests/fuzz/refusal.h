#pragma once

#include "base/error.h"

/// Runs `step`, which may throw the one error that its parser documents. Any other one escapes.
template <typename Refusal = hvdrun::InputError, typename Step>
void may_refuse(Step step) {
  try {
    step();
  } catch (const Refusal& error) {
    HVDRUN_CHECK(*error.what() != '\0');
  }
}
