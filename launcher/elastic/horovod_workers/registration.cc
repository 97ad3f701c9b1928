#include "launcher/elastic/horovod_workers/registration.h"

#include <deque>
#include <vector>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format.h"
#include "base/wire.h"

namespace hvdrun::elastic {
namespace {

constexpr size_t kMaxBodyBytes = size_t{16} << 10;

/// Values refer to each other, so a shared or circular one costs nothing.
struct Value {
  enum class Type { kMark, kNumber, kText, kBytes, kTuple, kList, kDict };
  Type type = Type::kMark;
  uint64_t number = 0;
  std::string_view bytes;
  std::vector<const Value*> items;  // Of a dict, keys and values in turn.
};
using enum Value::Type;

class PickleReader {
 public:
  explicit PickleReader(std::string_view bytes) : rest_(bytes) {}

  const Value& read() {
    for (uint64_t opcode = number(1); opcode != '.'; opcode = number(1)) step(opcode);
    if (stack_.size() != 1) throw Error("it is not one value");
    return *stack_.back();
  }

 private:
  void step(uint64_t opcode) {
    switch (opcode) {
      case 0x80:  // PROTO
        return static_cast<void>(take(1));
      case 0x95:  // FRAME
        return static_cast<void>(take(8));
      case 0x94:  // MEMOIZE
        return memo_.push_back(&top());
      case 'h': {  // BINGET
        const uint64_t index = number(1);
        if (index >= memo_.size()) throw Error("it refers to a value that it does not have");
        return stack_.push_back(memo_[index]);
      }
      case '(':
        return push({kMark});
      case '}':
        return push({kDict});
      case ']':
        return push({kList});
      case 'K':
        return push({kNumber, number(1)});
      case 'M':
        return push({kNumber, number(2)});
      case 'J':
        return push({kNumber, number(4)});
      case 0x8c:  // SHORT_BINUNICODE
        return push({kText, 0, take(number(1))});
      case 'C':  // SHORT_BINBYTES
        return push({kBytes, 0, take(number(1))});
      case 0x86:  // TUPLE2
        return push({kTuple, 0, {}, pop(2)});
      case 'a':
        return extend(kList, pop(1));
      case 'e':
        return extend(kList, pop_to_mark());
      case 's':
        return extend(kDict, pop(2));
      case 'u':
        return extend(kDict, pop_to_mark());
      default:
        throw Error(sformat("its opcode {:#04x} is not one of plain data", opcode));
    }
  }

  std::string_view take(size_t size) {
    if (size > rest_.size()) throw Error("it is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

  Value& top() {
    if (stack_.empty()) throw Error("an opcode lacks its operand");
    return *stack_.back();
  }

  std::vector<const Value*> pop(size_t count) {
    if (count > stack_.size()) throw Error("an opcode lacks its operands");
    std::vector<const Value*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const Value*> pop_to_mark() {
    size_t count = 0;
    while (count < stack_.size() && stack_[stack_.size() - 1 - count]->type != kMark) ++count;
    std::vector<const Value*> items = pop(count);
    pop(1);
    return items;
  }

  void extend(Value::Type type, const std::vector<const Value*>& items) {
    if (top().type != type) throw Error("it adds to what is no list or dict");
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  std::string_view rest_;
  std::deque<Value> values_;
  std::vector<Value*> stack_;
  std::vector<Value*> memo_;
};

const Value& item(const Value& holder, Value::Type holder_type, size_t index) {
  if (holder.type != holder_type || index >= holder.items.size()) {
    throw Error("it is not a pair of addresses and a key");
  }
  return *holder.items[index];
}

}  // namespace

Registration read_registration(std::string_view body) {
  if (body.size() > kMaxBodyBytes) throw Error(sformat("it has over {} bytes", kMaxBodyBytes));
  const auto bytes = crypto::from_base64(body);
  if (!bytes) throw Error("it is not base64");
  PickleReader reader(*bytes);
  const Value& pair = reader.read();
  const Value& key = item(pair, kTuple, 1);
  // The worker listens on every address, with one port.
  const Value& addresses = item(item(pair, kTuple, 0), kDict, 1);
  const Value& port = item(item(addresses, kList, 0), kTuple, 1);
  if (key.type != kBytes || port.type != kNumber || port.number == 0 || port.number > UINT16_MAX) {
    throw Error("its port or its key is not valid");
  }
  return {static_cast<uint16_t>(port.number), std::string(key.bytes)};
}

std::string hosts_updated_notice(const std::string& key, int number) {
  // 3 means that hosts were both added and removed. If told only of removals, the workers would
  // skip the state sync, which a worker that joins in the same round waits for.
  const std::string body =
      sformat("chorovod.runner.elastic.worker\nHostsUpdatedRequest\n(I{}\nI3\ntR.", number);
  return crypto::hmac_sha256(key, body) + wire::encode(body);
}

}  // namespace hvdrun::elastic
