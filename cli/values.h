#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

/// Typed values from a flag, a key or a variable. Each throws InputError that starts with `place`.
namespace hvdrun::cli {

int whole_number(std::string_view text, std::string_view place, int least, int most);
double real_number(std::string_view text, std::string_view place, double least, double most);
Duration seconds(std::string_view text, std::string_view place, double least);

/// YAML's spellings in any case, and 1 and 0.
bool truth(std::string_view text, std::string_view place);

/// The index of the choice that `text` is, in any case.
size_t one_of(std::string_view text, std::string_view place,
              const std::vector<std::string>& choices);

/// "a", "a and b", "a, b and c".
std::string in_words(const std::vector<std::string>& items, std::string_view conjunction);

}  // namespace hvdrun::cli
