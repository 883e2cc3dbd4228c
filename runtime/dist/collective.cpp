#include "runtime/dist/collective.h"

#include <algorithm>
#include <array>

#include "runtime/base/check.h"

namespace weft::dist {
namespace {

constexpr std::array kReductionNames = {"sum", "mean", "product", "min", "max"};

}  // namespace

std::string to_string(Reduction reduction) {
  return kReductionNames.at(static_cast<std::size_t>(reduction));
}

std::optional<Reduction> parse_reduction(std::string_view name) {
  const auto* found = std::ranges::find(kReductionNames, name);
  if (found == kReductionNames.end()) return std::nullopt;
  return static_cast<Reduction>(found - kReductionNames.begin());
}

std::string to_string(const Collective& collective) {
  std::string call = "all_gather";
  if (collective.kind == Collective::Kind::AllReduce) {
    call = format_text("all_reduce ({})", to_string(collective.reduction));
  } else if (collective.kind == Collective::Kind::Broadcast) {
    call = format_text("broadcast (from rank {})", collective.root);
  }
  return format_text("{} of {}[{}]", call, collective.dtype, collective.count);
}

}  // namespace weft::dist
