#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

/// The binary encoding of messages between hvdrun's processes: little-endian numbers, and 32-bit
/// lengths before strings and lists. Both ends must come from the same build. To make a struct
/// encodable, list its members:
///
///     struct Exit {
///       int rank;
///       std::string host;
///       HVDRUN_WIRE_FIELDS(rank, host)
///     };
#define HVDRUN_WIRE_FIELDS(...)              \
  template <typename Archive>                \
  void wire_fields(Archive& archive) {       \
    archive(__VA_ARGS__);                    \
  }                                          \
  template <typename Archive>                \
  void wire_fields(Archive& archive) const { \
    archive(__VA_ARGS__);                    \
  }

namespace hvdrun::wire {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

/// The bytes are cut short or are not the message that was expected.
class Malformed : public Error {
 public:
  Malformed() : Error("malformed message") {}
};

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      value.wire_fields(*this);
    }
  }
  void put(const std::string& value) {
    put(static_cast<uint32_t>(value.size()));
    out_ += value;
  }
  template <typename T>
  void put(const std::vector<T>& values) {
    put_all(values);
  }
  template <typename K, typename V>
  void put(const std::map<K, V>& values) {
    put_all(values);
  }
  template <typename A, typename B>
  void put(const std::pair<A, B>& value) {
    (*this)(value.first, value.second);
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename... Ts>
  void put(const std::variant<Ts...>& value) {
    put(static_cast<uint8_t>(value.index()));
    std::visit([this](const auto& held) { this->put(held); }, value);
  }
  template <typename Range>
  void put_all(const Range& values) {
    put(static_cast<uint32_t>(values.size()));
    for (const auto& value : values) put(value);
  }

  std::string& out_;
};

/// Throws Malformed rather than read past the end. It does not check the range of an enum.
class Reader {
 public:
  explicit Reader(std::string_view in) : in_(in) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  [[nodiscard]] std::string_view rest() const { return in_; }

 private:
  std::string_view take(size_t size) {
    if (size > in_.size()) throw Malformed();
    const std::string_view head = in_.substr(0, size);
    in_.remove_prefix(size);
    return head;
  }
  uint32_t length() {
    uint32_t size = 0;
    get(size);
    if (size > in_.size()) throw Malformed();
    return size;
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      const std::string_view bytes = take(sizeof value);
      std::memcpy(&value, bytes.data(), bytes.size());
    } else {
      value.wire_fields(*this);
    }
  }
  void get(bool& value) { value = take(1)[0] != 0; }
  void get(std::string& value) { value = take(length()); }
  template <typename T>
  void get(std::vector<T>& values) {
    values.clear();
    for (uint32_t left = length(); left > 0; --left) get(values.emplace_back());
  }
  template <typename K, typename V>
  void get(std::map<K, V>& values) {
    values.clear();
    for (uint32_t left = length(); left > 0; --left) {
      K key{};
      get(key);
      get(values[std::move(key)]);
    }
  }
  template <typename A, typename B>
  void get(std::pair<A, B>& value) {
    (*this)(value.first, value.second);
  }
  template <typename T>
  void get(std::optional<T>& value) {
    bool present = false;
    get(present);
    value.reset();
    if (present) get(value.emplace());
  }
  template <typename... Ts>
  void get(std::variant<Ts...>& value) {
    uint8_t index = 0;
    get(index);
    uint8_t next = 0;
    if (!((index == next++ && (get(value.template emplace<Ts>()), true)) || ...)) throw Malformed();
  }

  std::string_view in_;
};

template <typename T>
std::string encode(const T& value) {
  std::string bytes;
  Writer writer(bytes);
  writer(value);
  return bytes;
}

template <typename T>
T decode(std::string_view bytes) {
  T value{};
  Reader reader(bytes);
  reader(value);
  if (!reader.rest().empty()) throw Malformed();
  return value;
}

}  // namespace hvdrun::wire
