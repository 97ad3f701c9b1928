#pragma once

#include <dlpack/dlpack.h>
#include <hvdrun/hvdrun.h>

#include <array>
#include <cstdint>

#include "runtime/ops/tensor_traits.h"

namespace hvdrun::python {

inline constexpr const char* kDlpackCapsule = "dltensor";

/// The value of kDLBool, which is missing from the DLPack headers of long-term-support
/// distributions.
inline constexpr uint8_t kDlpackBool = 6;

/// Indexed by hvdrun_dtype.
inline constexpr auto kDlpackTypes = std::to_array<DLDataType>({
    {kDLUInt, 8, 1},
    {kDLInt, 8, 1},
    {kDLUInt, 16, 1},
    {kDLInt, 16, 1},
    {kDLInt, 32, 1},
    {kDLInt, 64, 1},
    {kDLFloat, 16, 1},
    {kDLFloat, 32, 1},
    {kDLFloat, 64, 1},
    {kDlpackBool, 8, 1},
    {kDLBfloat, 16, 1},
    {kDLComplex, 64, 1},
    {kDLComplex, 128, 1},
    {kDLUInt, 32, 1},
    {kDLUInt, 64, 1},
});
static_assert(kDlpackTypes.size() == runtime::kDtypes.size());

/// Indexed by hvdrun_device.
inline constexpr std::array kDlpackDevices = {kDLCPU, kDLCUDA, kDLROCM};
static_assert(kDlpackDevices.size() == runtime::kDevices.size());

}  // namespace hvdrun::python
