// A double of NVML, the CUDA driver and NVRTC's lists, for the probe. CUDA numbers the GPUs in the
// opposite order to NVML, which real drivers are free to do.

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <vector>

#include "../settings.h"

using doubles::setting;

namespace {

int card_count() { return setting("DOUBLE_NVIDIA_GPUS"); }
int architecture() { return setting("DOUBLE_CUDA_ARCH", 90); }

/// An NVML handle is 100 * (MIG index + 1) + card, with a MIG index of -1 for the card itself.
int card_of(intptr_t handle) { return static_cast<int>(handle % 100); }

std::string uuid_of(intptr_t handle) {
  char text[64];
  std::snprintf(text, sizeof text, "%s-%02x%02x0000-0000-0000-0000-000000000000",
                handle < 100 ? "GPU" : "MIG", 0xa0 + card_of(handle), uint8_t(handle / 100));
  return text;
}

std::vector<int> visible_cards() {
  std::vector<int> all;
  for (int card = card_count() - 1; card >= 0; --card) {
    if (card != setting("DOUBLE_NVIDIA_FORBIDDEN", -1)) all.push_back(card);
  }
  const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
  if (mask == nullptr) return all;
  std::vector<int> visible;
  std::istringstream entries(mask);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const size_t before = visible.size();
    for (size_t index = 0; index < all.size(); ++index) {
      if (entry == std::to_string(index) || uuid_of(all[index]).starts_with(entry)) {
        visible.push_back(all[index]);
      }
    }
    if (visible.size() == before) break;
  }
  return visible;
}

int put(char* to, size_t size, const std::string& text) {
  std::snprintf(to, size, "%s", text.c_str());
  return 0;
}

template <typename T, typename Value>
int put(T* to, Value value) {
  *to = static_cast<T>(value);
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
  std::puts("drivers print things");
  std::fflush(stdout);
  return card_count() == 0 ? 9 : doubles::start_driver("DOUBLE_NVML_START");
}
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int code) {
  return code == 18 ? "Driver/library version mismatch" : "GPU is lost";
}
int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return put(text, size, doubles::text_setting("DOUBLE_NVIDIA_DRIVER", "550.54.15"));
}
int nvmlDeviceGetCount_v2(unsigned* count) { return put(count, card_count()); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t* handle) {
  if (static_cast<int>(index) == setting("DOUBLE_NVIDIA_FORBIDDEN", -1)) return 4;
  if (static_cast<int>(index) == setting("DOUBLE_NVIDIA_LOST", -1)) return 15;
  return put(handle, index);
}
int nvmlDeviceGetName(intptr_t handle, char* text, unsigned size) {
  return put(text, size, handle < 100 ? "NVIDIA Double" : "NVIDIA Double MIG 1g.10gb");
}
int nvmlDeviceGetUUID(intptr_t handle, char* text, unsigned size) {
  return put(text, size, uuid_of(handle));
}
int nvmlDeviceGetMemoryInfo(intptr_t handle, uint64_t* memory) {
  return put(memory, uint64_t{handle < 100 ? 80U : 10U} << 30);
}
int nvmlDeviceGetPciInfo_v3(intptr_t handle, char* info) {
  std::snprintf(info + 36, 32, "00000000:%02X:00.0", 0x1a + card_of(handle));
  return 0;
}
int nvmlDeviceGetCudaComputeCapability(intptr_t handle, int* major, int* minor) {
  if (handle >= 100) return 2;
  *major = architecture() / 10;
  return put(minor, architecture() % 10);
}
int nvmlDeviceGetMigMode(intptr_t handle, unsigned* mode, unsigned* /*pending*/) {
  return handle == setting("DOUBLE_NVIDIA_MIG_CARD", -1) ? put(mode, 1) : 3;
}
int nvmlDeviceGetMaxMigDeviceCount(intptr_t /*handle*/, unsigned* count) { return put(count, 7); }
int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t card, unsigned index, intptr_t* handle) {
  return index == 0 || index == 2 ? put(handle, 100 * (intptr_t{index} + 1) + card) : 6;
}

int cuInit(unsigned /*flags*/) {
  return visible_cards().empty() ? 100 : doubles::start_driver("DOUBLE_CUDA_START");
}
int cuGetErrorString(int /*code*/, const char** text) { return put(text, "driver mismatch"); }
int cuDriverGetVersion(int* version) { return put(version, setting("DOUBLE_CUDA_VERSION", 12040)); }
int cuDeviceGetCount(int* count) { return put(count, visible_cards().size()); }
int cuDeviceGet(int* device, int index) { return put(device, visible_cards().at(index)); }
int cuDeviceGetName(char* text, int size, int /*device*/) {
  return put(text, size, "NVIDIA Double");
}
int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return put(bytes, size_t{80} << 30); }
int cuDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "0000:%02X:00.0", 0x1a + device);
  return 0;
}
int cuDeviceGetUuid_v2(uint8_t* bytes, int device) {
  std::memset(bytes, 0, 16);
  return put(bytes, 0xa0 + device);
}
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  if (attribute != 75 && attribute != 76) return 1;
  return put(value, attribute == 75 ? architecture() / 10 : architecture() % 10);
}

int nvrtcVersion(int* major, int* minor) {
  doubles::start_driver("DOUBLE_NVRTC_START");
  *major = 12;
  return put(minor, setting("DOUBLE_NVRTC_MINOR", 4));
}
int nvrtcGetNumSupportedArchs(int* count) { return put(count, 3); }
int nvrtcGetSupportedArchs(int* architectures) {
  for (const int known : {70, 80, 90}) *architectures++ = known;
  return 0;
}
}
#pragma GCC visibility pop
