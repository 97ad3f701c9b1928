#pragma once

#include <string>
#include <vector>

namespace hvdrun::cli {

using Row = std::vector<std::string>;

/// Formats left-aligned columns. The last cell of a short row may extend over the remaining
/// columns.
std::string table_text(const std::vector<Row>& rows);

}  // namespace hvdrun::cli
