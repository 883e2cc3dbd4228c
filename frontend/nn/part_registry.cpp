#include "frontend/nn/part_registry.h"

#include <map>
#include <mutex>
#include <set>

#include "runtime/base/fork.h"

namespace weft::nn {
namespace {

struct Entry {
  Part part;
  // The value of Registry::made when the part was constructed, by a move or otherwise.
  std::uint64_t made_at = 0;
  // Its value when the module was last checked.
  std::uint64_t checked_at = 0;
};

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::uintptr_t, Entry> entries;
  // The `made_at` of each entry.
  std::set<std::uint64_t> living;
  std::uint64_t made = 0;
};

// Never destroyed, since static modules may outlive it.
Registry& registry() {
  static Registry* const instance = new Registry;
  return *instance;
}

void add(Part part, const Module* moved_from) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  part.serial = ++made;
  if (const auto source = entries.find(address_of(moved_from)); source != entries.end()) {
    part.serial = source->second.part.serial;
  }
  entries[part.begin] = {part, made};
  living.insert(living.end(), made);
}

}  // namespace

void register_part(const detail::MemberTensor& tensor) {
  add({.tensor = &tensor, .begin = address_of(&tensor), .end = address_of(&tensor + 1)}, nullptr);
}

void register_part(const Module& module, const void* end, const Module* moved_from) {
  add({.module = &module, .begin = address_of(&module), .end = address_of(end)}, moved_from);
}

void unregister_part(const void* part) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  if (const auto entry = entries.extract(address_of(part))) living.erase(entry.mapped().made_at);
}

std::optional<Part> part_at(std::uintptr_t address) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  const auto entry = entries.find(address);
  return entry == entries.end() ? std::nullopt : std::optional(entry->second.part);
}

std::vector<Part> parts_between(std::uintptr_t begin, std::uintptr_t end) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  std::vector<Part> parts;
  for (auto at = entries.lower_bound(begin); at != entries.end() && at->first < end; ++at) {
    parts.push_back(at->second.part);
  }
  return parts;
}

bool is_marked_as_checked(const Module& module) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  return entries.at(address_of(&module)).checked_at >= *living.rbegin();
}

void mark_as_checked(const Module& module) {
  auto& [mutex, entries, living, made] = registry();
  const std::scoped_lock lock(mutex);
  entries.at(address_of(&module)).checked_at = made;
}

}  // namespace weft::nn
