#include "base/process_stat.h"

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun {

std::vector<std::string> process_stat_fields(int64_t pid) {
  const std::string stat = read_file(sformat("/proc/{}/stat", pid)).value_or("");
  // The name is in parentheses, and may itself hold spaces and parentheses.
  return split_copy(std::string_view(stat).substr(stat.rfind(')') + 1), " ");
}

}  // namespace hvdrun
