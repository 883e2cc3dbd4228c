#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"
#include "jit/reference/philox.h"

namespace weft::reference {
namespace {

std::uint32_t low_word(std::int64_t value) { return static_cast<std::uint32_t>(value); }
std::uint32_t high_word(std::int64_t value) { return static_cast<std::uint32_t>(value >> 32); }

}  // namespace

Array iota(const Call& call) {
  const auto dim = call.node.attribute<std::int64_t>("dim");
  Integers out(call.result.shape.numel());
  for_each_index(call.result.shape,
                 [&](std::int64_t i, const Index& index) { out[i] = index[dim]; });
  return make_array(call.result, out);
}

Array random_bits(const Call& call) {
  const std::int64_t seed = call.input(0).integers()[0];
  std::int64_t counter = call.input(1).integers()[0];
  Integers out(call.result.shape.numel());
  for (std::int64_t& bits : out) {
    const auto words =
        philox({low_word(counter), high_word(counter), 0, 0}, {low_word(seed), high_word(seed)});
    bits = static_cast<std::int64_t>(std::uint64_t{words[1]} << 32 | words[0]);
    counter = add(counter, std::int64_t{1});
  }
  return {call.result, std::move(out)};
}

}  // namespace weft::reference
