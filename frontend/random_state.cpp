#include <weft/random.h>

#include <mutex>

#include "frontend/dispatch.h"

namespace weft {
namespace {

constinit std::mutex generator_mutex;
constinit RngState generator;

}  // namespace

void manual_seed(std::uint64_t seed) { set_rng_state({.seed = seed}); }

RngState get_rng_state() {
  const std::scoped_lock lock(generator_mutex);
  return generator;
}

void set_rng_state(RngState state) {
  const std::scoped_lock lock(generator_mutex);
  generator = state;
}

dispatch::RandomDraw dispatch::reserve_random(std::int64_t count) {
  const std::scoped_lock lock(generator_mutex);
  const RandomDraw draw{generator.seed, generator.offset};
  generator.offset += static_cast<std::uint64_t>(count);
  return draw;
}

}  // namespace weft
