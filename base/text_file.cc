#include "base/text_file.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"

namespace hvdrun {

std::string decode_text_file(std::string_view bytes, std::string_view source) {
  if (bytes.starts_with("\ufeff")) bytes.remove_prefix(3);
  // Zero bytes are valid UTF-8, but only UTF-16, UTF-32 and binary files have them.
  const std::string_view head = bytes.substr(0, bytes.find('\0'));
  std::string text = boost::locale::conv::utf_to_utf<char>(head.data(), head.data() + head.size(),
                                                           boost::locale::conv::skip);
  if (text != bytes) {
    const auto line = 1 + std::count(bytes.begin(), std::ranges::mismatch(bytes, text).in1, '\n');
    throw InputError(sformat(
        "{}:{}: this is not UTF-8 text\n  Save it as UTF-8, or convert it with `iconv -f ENCODING "
        "-t UTF-8`, where ENCODING is the one that it has now, such as UTF-16 or LATIN1.",
        source, line));
  }
  // "\r\r\n" is a line ending that was converted to CRLF twice.
  for (const char* line_end : {"\r\r\n", "\r\n", "\r"}) boost::replace_all(text, line_end, "\n");
  return text;
}

std::string read_input_file(const std::string& path, std::string_view what, size_t limit) {
  if (auto bytes = read_file(path, limit)) return std::move(*bytes);
  if (errno == EFBIG) {
    throw InputError(sformat("the {} {} is over {} MiB long\n  Check that it is the right file.",
                             what, path, limit >> 20));
  }
  throw InputError(sformat("cannot read the {} {}: {}", what, path, errno_text()));
}

}  // namespace hvdrun
