#pragma once

#include <cstddef>

namespace hvdrun::xla {

/// Asks the kernel to use huge pages for the part of this host memory that has not been written
/// yet. XLA allocates fresh memory for each run of a large step, and a page fault for every 4 KiB
/// costs more than the allreduce does. The contents are unchanged, and the kernel may ignore the
/// advice.
void ask_for_huge_pages(void* memory, size_t bytes);

}  // namespace hvdrun::xla
