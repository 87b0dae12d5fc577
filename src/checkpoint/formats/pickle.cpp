#include "checkpoint/formats/pickle.h"

#include <unordered_map>

#include "checkpoint/formats/byte_cursor.h"

namespace outrider {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

constexpr std::size_t kMaxValues = 2'000'000;  // a tensor takes about 20

constexpr std::string_view kUntrusted =
    "nothing in it was run; if you trust its author, load it with torch and save its tensors as "
    "model.safetensors";

enum Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinUnicode = 'X',
  kBuild = 'b',
  kGlobal = 'c',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
};

void require(bool condition) {
  if (!condition) fail<Fault>("damaged: its pickle is malformed");
}

class Machine {
 public:
  Machine(std::string_view bytes, Pickle::GlobalFilter is_allowed, std::deque<Value>& values)
      : input_(bytes, "pickle"), is_allowed_(is_allowed), values_(values) {}

  const Value* run() {
    for (std::uint64_t opcode = input_.number(1); opcode != kStop; opcode = input_.number(1)) {
      step(opcode);
    }
    return &top();
  }

 private:
  void step(std::uint64_t opcode) {
    switch (opcode) {
      case kProto:
        input_.take(1);
        return;
      case kMark:
        return marks_.push_back(stack_.size());
      case kNone:
        return push({.kind = Kind::kNone});
      case kNewTrue:
      case kNewFalse:
        return push_integer(opcode == kNewTrue);
      case kBinInt1:
      case kBinInt2:
        return push_integer(input_.number(opcode == kBinInt1 ? 1 : 2));
      case kBinInt:
        return push_signed(4);
      case kLong1:
        return push_signed(input_.number(1));
      case kBinUnicode:
        return push({.kind = Kind::kString, .text = input_.take(input_.number(4))});
      case kGlobal:
        return push_global();
      case kEmptyDict:
        return push({.kind = Kind::kDict});
      case kEmptyTuple:
        return gather(Kind::kTuple, 0);
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return gather(Kind::kTuple, opcode - kTuple1 + 1);
      case kTuple:
        return gather(Kind::kTuple, close_mark());
      case kReduce:
        return gather(Kind::kCall, 2);
      case kBinPersId:
        return gather(Kind::kPersistentId, 1);
      case kBuild:  // sets attributes, such as a state dict's _metadata
        pop(1);
        return;
      case kSetItem:
        return set_items(2);
      case kSetItems:
        return set_items(close_mark());
      case kBinPut:
      case kLongBinPut:
        memo_[input_.number(opcode == kBinPut ? 1 : 4)] = &top();
        return;
      case kBinGet:
      case kLongBinGet:
        return recall(input_.number(opcode == kBinGet ? 1 : 4));
      default:
        throw Fault(fmt::format("its pickle uses opcode {:#04x}, which torch.save does not write "
                                "for a dictionary of tensors",
                                opcode),
                    std::string(kUntrusted));
    }
  }

  Value& top() {
    require(!stack_.empty());
    return *stack_.back();
  }

  void push(Value value) {
    if (values_.size() == kMaxValues) fail<Fault>("its pickle has over {} values", kMaxValues);
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }

  void push_integer(std::int64_t integer) { push({.kind = Kind::kInteger, .integer = integer}); }

  void push_signed(std::uint64_t bytes) {
    require(bytes <= 8);
    const std::uint64_t sign = bytes == 0 ? 0 : std::uint64_t{1} << (8 * bytes - 1);
    push_integer(static_cast<std::int64_t>((input_.number(bytes) ^ sign) - sign));
  }

  void push_global() {
    const std::string_view module = input_.line();
    const std::string_view name = input_.line();
    if (!is_allowed_(module, name)) {
      throw Fault(fmt::format("its pickle asks for {}.{}, which is no part of a dictionary of "
                              "tensors and could run code",
                              excerpt(module), excerpt(name)),
                  std::string(kUntrusted));
    }
    push({.kind = Kind::kGlobal, .module = module, .text = name});
  }

  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    require(found != memo_.end());
    stack_.push_back(found->second);
  }

  // How many values were pushed since the last mark.
  std::size_t close_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  std::vector<const Value*> pop(std::size_t count) {
    require(count <= stack_.size());
    std::vector<const Value*> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  void gather(Kind kind, std::size_t count) { push({.kind = kind, .items = pop(count)}); }

  void set_items(std::size_t count) {
    require(count % 2 == 0);
    const std::vector<const Value*> items = pop(count);
    Value& dict = top();
    for (std::size_t i = 0; i < count; i += 2) dict.pairs.emplace_back(items[i], items[i + 1]);
  }

  ByteCursor input_;
  Pickle::GlobalFilter is_allowed_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Value*> memo_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, GlobalFilter is_allowed)
    : root_(Machine(bytes, is_allowed, values_).run()) {}

}  // namespace outrider
