// Where every living module, parameter and buffer is. C++20 cannot list a struct's members, but
// whatever lies within a module's bytes is one of them. Any thread may call these functions.
#pragma once

#include <weft/module.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace weft::nn {

// A module, or else a parameter or a buffer.
struct Part {
  const Module* module = nullptr;
  const Tensor* tensor = nullptr;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  // Parts that were made later have larger ones. A module keeps its own when it is moved.
  std::uint64_t serial = 0;
};

inline std::uintptr_t address_of(const void* object) {
  return reinterpret_cast<std::uintptr_t>(object);
}

void register_part(const detail::MemberTensor& tensor);
// `end` is that of the most derived object. `moved_from` may be null.
void register_part(const Module& module, const void* end, const Module* moved_from);
void unregister_part(const void* part);

// The part that starts there, if one does.
std::optional<Part> part_at(std::uintptr_t address);
// Those that start in the range, in order.
std::vector<Part> parts_between(std::uintptr_t begin, std::uintptr_t end);

// Whether every living part was there when `module` was marked. That saves checking it at each step
// of training, even if the step makes a temporary layer.
bool is_marked_as_checked(const Module& module);
void mark_as_checked(const Module& module);

}  // namespace weft::nn
