#pragma once

#include <string>
#include <vector>

namespace hvdrun::cli {

using Row = std::vector<std::string>;

/// Columns aligned to the left. A row's last cell may run over the columns that the row lacks.
std::string table_text(const std::vector<Row>& rows);

}  // namespace hvdrun::cli
