#include "frontend/tensor/random_state.h"

#include <weft/random.h>

#include <mutex>
#include <utility>

#include "frontend/tensor/journal.h"
#include "runtime/base/fork.h"

namespace weft {
namespace {

constinit ForkSafeMutex generator_mutex;
constinit RngState generator;

thread_local detail::DrawScope* innermost_scope = nullptr;

void restore_generator(RngState before, RngState after) {
  const std::scoped_lock lock(generator_mutex);
  if (generator == after) generator = before;
}

// Needs the lock.
void move_generator_to(RngState state) {
  detail::note_generator(generator, state, restore_generator);
  generator = state;
}

dispatch::RandomDraw draw_from(detail::DrawScope* scope, std::int64_t count) {
  if (scope != nullptr) return scope->draw(count);
  const std::scoped_lock lock(generator_mutex);
  const dispatch::RandomDraw draw{static_cast<std::int64_t>(generator.seed),
                                  static_cast<std::int64_t>(generator.offset)};
  move_generator_to({generator.seed, generator.offset + static_cast<std::uint64_t>(count)});
  return draw;
}

}  // namespace

void manual_seed(std::uint64_t seed) {
  const std::scoped_lock lock(generator_mutex);
  move_generator_to({.seed = seed});
}

RngState get_rng_state() {
  const std::scoped_lock lock(generator_mutex);
  return generator;
}

void set_rng_state(RngState state) {
  const std::scoped_lock lock(generator_mutex);
  // With no note: this is how a guard puts the generator back, also after an op that failed.
  generator = state;
}

dispatch::RandomDraw dispatch::reserve_random(std::int64_t count) {
  return draw_from(innermost_scope, count);
}

namespace detail {

DrawScope::DrawScope() : outer_(std::exchange(innermost_scope, this)) {}

DrawScope::~DrawScope() { innermost_scope = outer_; }

dispatch::RandomDraw DrawScope::draw_outside(std::int64_t count) const {
  return draw_from(outer_, count);
}

dispatch::RandomDraw DrawReplay::draw(std::int64_t count) {
  if (next_ == log_.size()) log_.push_back(draw_outside(count));
  return log_[next_++];
}

}  // namespace detail
}  // namespace weft
