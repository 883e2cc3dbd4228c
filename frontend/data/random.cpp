#include <weft/data/random.h>

#include <cmath>
#include <numbers>

#include "jit/reference/philox.h"
#include "runtime/base/check.h"
#include "runtime/base/hash.h"

namespace weft::data {
namespace {

std::uint32_t low_half(std::uint64_t word) { return static_cast<std::uint32_t>(word); }
std::uint32_t high_half(std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32); }
std::uint64_t joined(std::uint32_t low, std::uint32_t high) {
  return std::uint64_t{high} << 32 | low;
}

}  // namespace

// The key's hash is Philox's key and the upper half of its counter.
Random::Random(std::initializer_list<detail::AnyInteger> key) {
  const Hash hash = hash_bytes(key.begin(), key.size() * sizeof(detail::AnyInteger));
  key_ = {low_half(hash.low), high_half(hash.low)};
  counter_ = {0, 0, low_half(hash.high), high_half(hash.high)};
}

Random::result_type Random::operator()() {
  if (unused_ == 0) {
    const auto words = reference::philox(counter_, key_);
    if (++counter_[0] == 0) ++counter_[1];
    block_ = {joined(words[0], words[1]), joined(words[2], words[3])};
    unused_ = block_.size();
  }
  return block_[--unused_];
}

double Random::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>((*this)() >> 11) * 0x1p-53);
}

std::int64_t Random::randint(std::int64_t low, std::int64_t high) {
  if (low >= high) fail("randint: low ({}) must be less than high ({})", low, high);
  const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  // The words from here up hold each remainder equally often.
  const std::uint64_t first_fair = -count % count;
  std::uint64_t word = (*this)();
  while (word < first_fair) word = (*this)();
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(low) + word % count);
}

// Box and Muller's transform.
double Random::normal(double mean, double std) {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return mean + std * radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

bool Random::bernoulli(double p) { return uniform() < p; }

}  // namespace weft::data
