// Reads einsum's equation. A letter's label is its code, and the dimensions under an ellipsis have
// -1, -2 and so on from the right, so labels in ascending order are the implicit result's.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tracer/ops/common/contraction.h"
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";

// The subscripts of an operand or of the result.
struct Subscripts {
  std::string_view before;
  bool has_ellipsis = false;
  std::string_view after;

  std::size_t letters() const { return before.size() + after.size(); }

  Dims labels(std::size_t unnamed) const {
    Dims all;
    for (const char letter : before) all.push_back(letter);
    for (std::size_t left = unnamed; left > 0; --left)
      all.push_back(-static_cast<std::int64_t>(left));
    for (const char letter : after) all.push_back(letter);
    return all;
  }
};

Subscripts parse(const Call& call, std::string_view text) {
  const std::size_t at = text.find(kEllipsis);
  Subscripts subscripts{text};
  if (at != std::string_view::npos)
    subscripts = {text.substr(0, at), true, text.substr(at + kEllipsis.size())};
  for (const std::string_view part : {subscripts.before, subscripts.after}) {
    for (const char c : part) {
      if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) continue;
      call.refuse("the subscripts {:?} may hold only letters and one \"...\", but have {:?}", text,
                  c);
    }
  }
  return subscripts;
}

std::string name_of(std::int64_t label) {
  return label < 0 ? format_text("dimension {} of the ellipsis", label)
                   : format_text("label '{}'", static_cast<char>(label));
}

std::vector<Labelled> label_operands(const Call& call, std::string_view text) {
  const std::vector<Value> operands = call.list("operands");
  if (const auto terms = std::ranges::count(text, ',') + 1; terms != std::ssize(operands)) {
    call.refuse("{:?} has subscripts for {} operands, but there are {}", text, terms,
                operands.size());
  }
  std::vector<Labelled> factors;
  for (const Value operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), term.size() + 1));
    const Subscripts subscripts = parse(call, term);
    const std::size_t rank = operand.type().rank();
    if (subscripts.has_ellipsis ? subscripts.letters() > rank : subscripts.letters() != rank) {
      call.refuse("the subscripts {:?} name {} dimensions, but operand {} is {}", term,
                  subscripts.letters(), factors.size(), operand.shape());
    }
    factors.push_back({convert(operand, call.get<DType>("dtype")),
                       subscripts.labels(rank - subscripts.letters())});
  }
  return factors;
}

// How often each label occurs, after checking that its sizes agree.
std::map<std::int64_t, int> count_labels(const Call& call, const std::vector<Labelled>& factors) {
  struct Seen {
    Size size;
    std::size_t operand;
  };
  std::map<std::int64_t, int> counts;
  std::map<std::int64_t, Seen> broadcast;
  for (std::size_t operand = 0; operand < factors.size(); ++operand) {
    const auto& [value, labels] = factors[operand];
    std::map<std::int64_t, Size> own;
    for (std::size_t dim = 0; dim < labels.size(); ++dim) {
      const std::int64_t label = labels[dim];
      const Size size = value.shape()[dim];
      ++counts[label];
      if (own.try_emplace(label, size).first->second != size) {
        call.refuse("{} is repeated in operand {}, but has the sizes {} and {} there",
                    name_of(label), operand, own[label], size);
      }
      if (size.is(1)) continue;
      if (const Seen seen = broadcast.try_emplace(label, Seen{size, operand}).first->second;
          !broadcast_sizes(seen.size, size)) {
        call.refuse("{} has size {} in operand {}, but {} in operand {}", name_of(label), seen.size,
                    seen.operand, size, operand);
      }
    }
  }
  return counts;
}

Dims implicit_result(const std::map<std::int64_t, int>& counts) {
  Dims labels;
  for (const auto [label, count] : counts) {
    if (label < 0 || count == 1) labels.push_back(label);
  }
  return labels;
}

Dims explicit_result(const Call& call, std::string_view text,
                     const std::map<std::int64_t, int>& counts) {
  const Subscripts subscripts = parse(call, text);
  const auto unnamed =
      std::ranges::count_if(counts, [](const auto& entry) { return entry.first < 0; });
  Dims labels = subscripts.labels(subscripts.has_ellipsis ? static_cast<std::size_t>(unnamed) : 0);
  for (const std::int64_t label : labels) {
    if (!counts.contains(label)) call.refuse("the result's {} is in no operand", name_of(label));
    if (std::ranges::count(labels, label) > 1)
      call.refuse("{} is repeated in the result", name_of(label));
  }
  return labels;
}

// Whether some operand is summed by itself, over a label that no other has.
bool sums_alone(const std::vector<Labelled>& factors, const Dims& result) {
  const auto has = [](const Dims& labels, std::int64_t label) {
    return std::ranges::count(labels, label) > 0;
  };
  return std::ranges::any_of(factors, [&](const Labelled& factor) {
    return std::ranges::any_of(factor.labels, [&](std::int64_t label) {
      const auto uses = [&](const Labelled& other) { return has(other.labels, label); };
      return !has(result, label) && std::ranges::count_if(factors, uses) == 1;
    });
  });
}

Value einsum(const Call& call) {
  if (call.get<DType>("dtype") == DType::Bool)
    call.refuse("the operands must be numbers, but are bool");
  std::string compact = call.get<std::string>("equation");
  std::erase(compact, ' ');
  const std::string_view equation = compact;
  const std::size_t arrow = equation.find(kArrow);
  std::vector<Labelled> factors = label_operands(call, equation.substr(0, arrow));
  const std::map<std::int64_t, int> counts = count_labels(call, factors);
  const Dims result = arrow == std::string_view::npos
                          ? implicit_result(counts)
                          : explicit_result(call, equation.substr(arrow + kArrow.size()), counts);
  // Integers then accumulate in int64, as they do in sum().
  if (!is_floating_point(call.get<DType>("dtype")) && sums_alone(factors, result)) {
    for (Labelled& factor : factors) factor.value = convert(factor.value, DType::Int64);
  }
  return contract(std::move(factors), result);
}

}  // namespace

void list_einsum(Table& table) {
  table.add("einsum", {{"operands", kVariadic}},
            {attribute<std::string>("equation"), attribute<DType>("dtype")}, einsum);
}

}  // namespace weft::ir::ops
