#include "tracer/ir/origin.h"

#include <mutex>
#include <set>
#include <string>

#include "runtime/base/fork.h"

namespace weft::ir {

// Names are few, since they say nothing of shapes.
std::string_view lasting_origin(std::string_view name) {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const names = new std::set<std::string>;
  static ForkSafeMutex mutex;
  const std::scoped_lock lock(mutex);
  return *names->emplace(name).first;
}

}  // namespace weft::ir
