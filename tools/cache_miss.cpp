#include "tools/cache_miss.h"

#include <algorithm>
#include <sstream>

#include "runtime/base/hash.h"
#include "tracer/ir/op.h"
#include "tracer/ir/primitives.h"

namespace weft::tools {
namespace {

bool names_a_primitive(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(ir::Primitive::Check); ++i) {
    const ir::Op& op = ir::primitive_op(static_cast<ir::Primitive>(i));
    if (op.op_type_name == ir::kPrimitivePrefix + name) return true;
  }
  return false;
}

// "exp" for the line "%7: float32x8 = exp %6". Empty for one that only moves data, and for integer
// arithmetic, most of which computes addresses.
std::string primitive_on(const std::string& line) {
  std::string result, type, equals, name;
  std::istringstream(line) >> result >> type >> equals >> name;
  const bool is_real = type.find("float") != std::string::npos;
  return equals == "=" && is_real && names_a_primitive(name) ? name : "";
}

std::vector<std::string> without(std::vector<std::string> ops,
                                 const std::vector<std::string>& others) {
  std::erase_if(ops, [&](const std::string& op) { return std::ranges::count(others, op) > 0; });
  return ops;
}

}  // namespace

std::vector<std::string> ops_in(const cache::Entry& entry) {
  const bool is_kernel = entry.key.kind == cache::Kind::Kernel;
  std::istringstream lines(std::string(is_kernel ? value_of(entry.texts, "loop ir")
                                                 : value_of(entry.key.fields, "ops")));
  std::vector<std::string> ops;
  for (std::string line; std::getline(lines, line);) {
    const std::string op = is_kernel ? primitive_on(line) : line;
    if (!op.empty() && std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  return ops;
}

std::string_view short_kernel_name(const cache::Entry& kernel) {
  const std::string_view name = value_of(kernel.key.fields, "kernel");
  const std::size_t last = name.rfind('_');
  const bool has_hash =
      last != std::string_view::npos && name.size() - last - 1 == to_string(Hash()).size();
  return has_hash ? name.substr(0, last) : name;
}

cache::Key readable_key(const cache::Entry& entry) {
  if (entry.key.kind != cache::Kind::Kernel) return entry.key;
  std::string ops;
  for (const std::string& op : ops_in(entry)) ops += op + '\n';
  cache::Key key{cache::Kind::Kernel,
                 {{"kernel", std::string(short_kernel_name(entry))},
                  {"ops", ops},
                  {"loop ir", std::string(value_of(entry.texts, "loop ir"))}}};
  for (const cache::Field& field : entry.key.fields) {
    if (field.name != "kernel") key.fields.push_back(field);
  }
  return key;
}

Miss explain_miss(const cache::Entry& before, const cache::Entry& after) {
  Miss miss{without(ops_in(before), ops_in(after)), without(ops_in(after), ops_in(before)),
            differences(readable_key(before), readable_key(after))};
  // A kernel's hash covers a little that its loop IR does not show.
  if (miss.differences.empty()) miss.differences = differences(before.key, after.key);
  if (!miss.removed_ops.empty() || !miss.added_ops.empty()) {
    std::erase_if(miss.differences,
                  [](const cache::Difference& difference) { return difference.field == "ops"; });
  }
  return miss;
}

}  // namespace weft::tools
