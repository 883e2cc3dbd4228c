// Python's pickles, read as inert data. Nothing is imported and nothing is called: where Python
// would call a function, the reader only notes the function's name and the arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace weft::io {

struct PickledObject {
  enum class Kind : std::uint8_t {
    None,
    // Also a bool.
    Integer,
    // A str, or bytes.
    Text,
    // A tuple, a list or a set.
    Sequence,
    // The items are keys and values in turn. An OrderedDict is one too.
    Dict,
    // The items are the name of a module and a name in it.
    Global,
    // The items are what would be called, and a sequence of arguments.
    Call,
    // The one item stands for something outside the pickle.
    PersistentId,
    // A float, or an integer of more than 64 bits.
    Other,
  };

  Kind kind = Kind::None;
  std::int64_t integer = 0;
  std::string_view text = {};
  // They may be shared, and may form cycles.
  std::vector<PickledObject*> items = {};

  // As in "torch.FloatStorage". Empty unless it is a Global.
  std::string global_name() const;
};

// A pickle takes a few hundred bytes for each tensor.
inline constexpr std::size_t kMaxPickleBytes = 64 << 20;

struct Pickle {
  std::deque<PickledObject> objects;
  const PickledObject* root = nullptr;
};

// Reads the pickle, of protocol 2 to 5, that `bytes` starts with, and removes it from them. The
// result refers to those bytes. Its size is bounded, and errors say only the cause.
Pickle take_pickle(std::string_view& bytes);

}  // namespace weft::io
