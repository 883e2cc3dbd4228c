#include "frontend/random_state.h"

#include <weft/random.h>

#include <mutex>
#include <utility>

namespace weft {
namespace {

constinit std::mutex generator_mutex;
constinit RngState generator;

thread_local detail::DrawReplay* innermost_replay = nullptr;

dispatch::RandomDraw draw_from(detail::DrawReplay* replay, std::int64_t count) {
  if (replay != nullptr) return replay->draw(count);
  const std::scoped_lock lock(generator_mutex);
  const dispatch::RandomDraw draw{generator.seed, generator.offset};
  generator.offset += static_cast<std::uint64_t>(count);
  return draw;
}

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
  return draw_from(innermost_replay, count);
}

namespace detail {

DrawReplay::DrawReplay(std::vector<dispatch::RandomDraw>& log)
    : log_(log), outer_(std::exchange(innermost_replay, this)) {}

DrawReplay::~DrawReplay() { innermost_replay = outer_; }

dispatch::RandomDraw DrawReplay::draw(std::int64_t count) {
  if (next_ == log_.size()) log_.push_back(draw_from(outer_, count));
  return log_[next_++];
}

}  // namespace detail
}  // namespace weft
