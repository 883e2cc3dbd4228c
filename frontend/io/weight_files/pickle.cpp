// A pickle is a program for a stack machine. The opcodes have the names that Python's pickletools
// gives them.
#include "frontend/io/weight_files/pickle.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/file_kind.h"

namespace weft::io {
namespace {

// A tensor takes about 20 objects and 30 opcodes, so these allow for 100,000 tensors, and keep the
// reader's memory under 300 MB.
constexpr std::size_t kMaxPickledObjects = 2'000'000;
constexpr std::size_t kMaxPickleOpcodes = 8'000'000;

enum class Opcode : char {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  Dup = '2',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = '\x80',
  NewObj = '\x81',
  Tuple1 = '\x85',
  Tuple2 = '\x86',
  Tuple3 = '\x87',
  NewTrue = '\x88',
  NewFalse = '\x89',
  Long1 = '\x8A',
  Long4 = '\x8B',
  ShortBinUnicode = '\x8C',
  BinUnicode8 = '\x8D',
  BinBytes8 = '\x8E',
  EmptySet = '\x8F',
  AddItems = '\x90',
  FrozenSet = '\x91',
  NewObjEx = '\x92',
  StackGlobal = '\x93',
  Memoize = '\x94',
  Frame = '\x95',
  ByteArray8 = '\x96',
};

class Unpickler {
 public:
  explicit Unpickler(std::string_view& bytes) : rest_(bytes) {}

  Pickle run() && {
    for (; opcodes_ < kMaxPickleOpcodes; ++opcodes_) {
      const auto opcode = static_cast<Opcode>(take(1)[0]);
      if (opcode == Opcode::Stop) {
        pickle_.root = pop(1)[0];
        return std::move(pickle_);
      }
      step(opcode);
    }
    fail("its pickle is too large: it has more than {} opcodes", kMaxPickleOpcodes);
  }

 private:
  using Kind = PickledObject::Kind;
  using Items = std::vector<PickledObject*>;

  [[noreturn]] static void refuse(std::string_view cause) {
    fail("its pickle is damaged: {}", cause);
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("its pickle is truncated; {}", kFetchAgain);
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint64_t take_unsigned(std::size_t width) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  void push(PickledObject object) {
    if (pickle_.objects.size() == kMaxPickledObjects) {
      fail("its pickle is too large: it has more than {} objects", kMaxPickledObjects);
    }
    stack_.push_back(&pickle_.objects.emplace_back(std::move(object)));
  }
  void push(Kind kind, Items items = {}) { push({.kind = kind, .items = std::move(items)}); }
  void push_integer(std::uint64_t bits) {
    push({.kind = Kind::Integer, .integer = static_cast<std::int64_t>(bits)});
  }
  void push_text(std::uint64_t length) { push({.kind = Kind::Text, .text = take(length)}); }

  void push_line() {
    push_text(rest_.find('\n'));
    take(1);
  }

  void push_signed(std::uint64_t width) {
    if (width > sizeof(std::int64_t)) return push_other(width);
    const std::uint64_t sign = width == 0 ? 0 : std::uint64_t{1} << (8 * width - 1);
    push_integer((take_unsigned(width) ^ sign) - sign);
  }

  // One object serves for all, since a checkpoint may hold a loss for every step.
  void push_other(std::uint64_t width) {
    take(width);
    if (other_ != nullptr) return stack_.push_back(other_);
    push(Kind::Other);
    other_ = stack_.back();
  }

  void expect_on_stack(std::size_t count) const {
    const std::size_t floor = marks_.empty() ? 0 : marks_.back();
    if (stack_.size() - floor < count) refuse("an opcode lacks its operands");
  }

  PickledObject* top() const {
    expect_on_stack(1);
    return stack_.back();
  }

  Items pop(std::size_t count) {
    expect_on_stack(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) refuse("an opcode lacks its mark");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  // What is added to an object of some other class is dropped.
  void add_to(Kind container, const Items& items) {
    PickledObject& target = *top();
    if (target.kind == Kind::Call) return;
    if (target.kind != container) refuse("it adds items to the wrong kind of object");
    if (container == Kind::Dict && items.size() % 2 != 0) refuse("a key has no value");
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void remember(std::uint64_t index) {
    if (index > opcodes_) refuse("it numbers more objects than it has");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
  }

  void recall(std::uint64_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) refuse("it refers to no object");
    stack_.push_back(memo_[index]);
  }

  void push_global() {
    Items names = pop(2);
    if (names[0]->kind != Kind::Text || names[1]->kind != Kind::Text) {
      refuse("a name is not a string");
    }
    push(Kind::Global, std::move(names));
  }

  void push_call() {
    Items call = pop(2);
    if (call[1]->kind != Kind::Sequence) refuse("a call's arguments are not a tuple");
    const std::string name = call[0]->global_name();
    if (name != "collections.OrderedDict" && name != "collections.defaultdict") {
      return push(Kind::Call, std::move(call));
    }
    // Python 2 passes an OrderedDict its entries, as a list of pairs.
    Items entries;
    if (!call[1]->items.empty() && call[1]->items[0]->kind == Kind::Sequence) {
      for (const PickledObject* pair : std::exchange(call[1]->items[0]->items, {})) {
        if (pair->items.size() != 2) refuse("a key has no value");
        entries.insert(entries.end(), pair->items.begin(), pair->items.end());
      }
    }
    push(Kind::Dict, std::move(entries));
  }

  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto: take(1); return;
      case Opcode::Frame: take(8); return;
      case Opcode::Mark: return marks_.push_back(stack_.size());
      case Opcode::Dup: return stack_.push_back(top());
      case Opcode::PopMark: pop_to_mark(); return;
      // An object's state is dropped. That of a state dict holds its modules' versions.
      case Opcode::Build:
      case Opcode::Pop: pop(1); return;

      case Opcode::BinPut: return remember(take_unsigned(1));
      case Opcode::LongBinPut: return remember(take_unsigned(4));
      case Opcode::Memoize: return remember(memo_.size());
      case Opcode::BinGet: return recall(take_unsigned(1));
      case Opcode::LongBinGet: return recall(take_unsigned(4));

      case Opcode::None: return push(Kind::None);
      case Opcode::NewFalse: return push_integer(0);
      case Opcode::NewTrue: return push_integer(1);
      case Opcode::BinInt1: return push_integer(take_unsigned(1));
      case Opcode::BinInt2: return push_integer(take_unsigned(2));
      case Opcode::BinInt: return push_signed(4);
      case Opcode::Long1: return push_signed(take_unsigned(1));
      case Opcode::Long4: return push_signed(take_unsigned(4));
      case Opcode::BinFloat: return push_other(8);
      case Opcode::ShortBinBytes:
      case Opcode::ShortBinString:
      case Opcode::ShortBinUnicode: return push_text(take_unsigned(1));
      case Opcode::BinBytes:
      case Opcode::BinString:
      case Opcode::BinUnicode: return push_text(take_unsigned(4));
      case Opcode::BinBytes8:
      case Opcode::ByteArray8:
      case Opcode::BinUnicode8: return push_text(take_unsigned(8));

      case Opcode::EmptyList:
      case Opcode::EmptySet:
      case Opcode::EmptyTuple: return push(Kind::Sequence);
      case Opcode::Tuple1: return push(Kind::Sequence, pop(1));
      case Opcode::Tuple2: return push(Kind::Sequence, pop(2));
      case Opcode::Tuple3: return push(Kind::Sequence, pop(3));
      case Opcode::FrozenSet:
      case Opcode::Tuple: return push(Kind::Sequence, pop_to_mark());
      case Opcode::Append: return add_to(Kind::Sequence, pop(1));
      case Opcode::AddItems:
      case Opcode::Appends: return add_to(Kind::Sequence, pop_to_mark());
      case Opcode::EmptyDict: return push(Kind::Dict);
      case Opcode::SetItem: return add_to(Kind::Dict, pop(2));
      case Opcode::SetItems: return add_to(Kind::Dict, pop_to_mark());

      case Opcode::Global:
        push_line();
        push_line();
        return push_global();
      case Opcode::StackGlobal: return push_global();
      case Opcode::NewObjEx: pop(1); return push_call();
      case Opcode::NewObj:
      case Opcode::Reduce: return push_call();
      case Opcode::BinPersId: return push(Kind::PersistentId, pop(1));
      default:
        fail("its pickle is damaged, or older than protocol 2: it has the opcode {:#04x}",
             static_cast<std::uint8_t>(opcode));
    }
  }

  std::string_view& rest_;
  Pickle pickle_;
  Items stack_;
  Items memo_;
  std::vector<std::size_t> marks_;
  PickledObject* other_ = nullptr;
  std::size_t opcodes_ = 0;
};

}  // namespace

std::string PickledObject::global_name() const {
  constexpr std::size_t kLongest = 100;
  if (kind != Kind::Global) return "";
  return format_text("{}.{}", items[0]->text.substr(0, kLongest),
                     items[1]->text.substr(0, kLongest));
}

Pickle take_pickle(std::string_view& bytes) { return Unpickler(bytes).run(); }

}  // namespace weft::io
