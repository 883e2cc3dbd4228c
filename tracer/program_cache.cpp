#include "tracer/program_cache.h"

#include <atomic>
#include <cstdint>
#include <iterator>
#include <utility>

#include "tracer/checks.h"
#include "tracer/expand.h"

namespace weft::trace {
namespace {

std::atomic<ir::Executor*> current_executor = nullptr;

}  // namespace

ir::Executor* installed_executor() { return current_executor.load(); }

void install_executor(ir::Executor& executor) { current_executor.store(&executor); }

Compiled compile(const Source& source, const std::function<void()>& before_compiling) {
  ir::CheckedGraph checked =
      ir::lower_checks(ir::expand_composites(source.graph), source.signature.updates);
  if (checked.graph.outputs().empty()) return {};
  if (before_compiling) before_compiling();
  WEFT_ASSERT(installed_executor() != nullptr);
  return {.program = installed_executor()->compile(checked.graph, source.signature),
          .checks = std::move(checked.messages)};
}

CompiledRef ProgramCache::find_or_make(Hash recording_key, const std::function<Compiled()>& make) {
  // One executor's programs are no answer for another's.
  const Hash key{recording_key.low,
                 recording_key.high ^ reinterpret_cast<std::uintptr_t>(installed_executor())};
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Entry>& found = touch(key);
  if (found->compiled) return found->compiled;
  const std::shared_ptr<Entry> entry = found;
  lock.unlock();

  const std::scoped_lock making(entry->making);
  lock.lock();
  if (entry->compiled) return entry->compiled;
  lock.unlock();

  CompiledRef compiled;
  try {
    compiled = std::make_shared<const Compiled>(make());
  } catch (...) {
    forget(key, *entry);
    throw;
  }
  lock.lock();
  entry->compiled = compiled;
  const Order surplus = take_surplus();
  lock.unlock();  // Freeing a program takes a while.
  return compiled;
}

const std::shared_ptr<ProgramCache::Entry>& ProgramCache::touch(Hash key) {
  if (const auto found = index_.find(key); found != index_.end()) {
    order_.splice(order_.begin(), order_, found->second);
  } else {
    order_.emplace_front(key, std::make_shared<Entry>());
    index_.emplace(key, order_.begin());
  }
  return order_.front().second;
}

void ProgramCache::forget(Hash key, const Entry& entry) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end() || found->second->second.get() != &entry) return;
  order_.erase(found->second);
  index_.erase(found);
}

ProgramCache::Order ProgramCache::take_surplus() {
  Order surplus;
  while (order_.size() > capacity_) {
    index_.erase(order_.back().first);
    surplus.splice(surplus.end(), order_, std::prev(order_.end()));
  }
  return surplus;
}

std::vector<CompiledRef> ProgramCache::programs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<CompiledRef> programs;
  for (const auto& [key, entry] : order_) {
    if (entry->compiled) programs.push_back(entry->compiled);
  }
  return programs;
}

void ProgramCache::clear() {
  Order dropped;
  const std::scoped_lock lock(mutex_);
  index_.clear();
  dropped.swap(order_);
}

}  // namespace weft::trace
