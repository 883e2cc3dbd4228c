// Keys and content hashes for the IR.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/hash.h"
#include "tracer/ir/graph.h"

namespace weft::ir {

// A string of bytes that stands for what was added to it, exactly: reals go in by their bits, so
// that 0.0 and -0.0 differ and a NaN equals itself, and every list goes in with its length. The key
// of one op's call fits without allocating.
class Key {
 public:
  // Written out, so that `Key key{}` does not clear the inline words.
  Key() {}
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  void add_word(std::uint64_t word) {
    if (end_ == words_.data() + words_.size()) grow();
    *end_++ = word;
  }
  void add_text(std::string_view text);
  void add(const IntegerList& list) {
    add_word(list.size());
    for (const std::int64_t entry : list) add_word(static_cast<std::uint64_t>(entry));
  }
  // Sizes go in by their fingerprints, so a key with symbols means nothing without their values.
  void add(const Extents& sizes) {
    add_word(sizes.size());
    for (const Size size : sizes) add_word(size.fingerprint());
  }
  void add(const TensorType& type) {
    add_word(static_cast<std::uint64_t>(type.dtype));
    add(type.shape);
  }
  void add(const Type& type) {
    add_word(static_cast<std::uint64_t>(type.dtype));
    add(type.shape);
  }
  // By its name.
  void add(const Op& op) { add_text(op.op_type_name); }
  void add_attribute(const Attribute& attribute);
  void add(const Attributes& attributes);
  void add(Hash hash) {
    add_word(hash.low);
    add_word(hash.high);
  }

  // In words.
  std::size_t size() const { return end_ - words_.data(); }
  // Goes back to an earlier size, and keeps any memory that the key has grown into.
  void truncate(std::size_t size) { end_ = words_.data() + size; }
  void clear() { truncate(0); }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), size() * sizeof(std::uint64_t)};
  }
  Hash hash() const { return hash_text(bytes()); }

 private:
  void grow();

  std::array<std::uint64_t, 128> inline_;
  std::vector<std::uint64_t> spilled_;
  std::span<std::uint64_t> words_ = inline_;  // One of those two.
  std::uint64_t* end_ = inline_.data();
};

// Equal for graphs with the same inputs, nodes and outputs, in the same order. Origins and the
// numbers of values do not count.
Hash hash_of(const Graph& graph);

}  // namespace weft::ir
