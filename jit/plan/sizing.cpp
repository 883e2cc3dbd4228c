#include "jit/plan/sizing.h"

#include <algorithm>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/memory.h"

namespace weft::compiler {
namespace {

// Far more than any device has, and little enough that an arena's size cannot overflow.
constexpr std::size_t kMostBlockBytes = std::size_t{1} << 62;

void for_each_integer(auto& problem, const auto& visit) {
  for (auto* tensors : {&problem.operands, &problem.results}) {
    for (auto& tensor : *tensors) {
      std::ranges::for_each(tensor.shape, visit);
      std::ranges::for_each(tensor.strides, visit);
    }
  }
  for (auto& attribute : problem.attributes) {
    if (auto* integer = std::get_if<std::int64_t>(&attribute)) visit(*integer);
    if (auto* list = std::get_if<Dims>(&attribute)) std::ranges::for_each(*list, visit);
  }
}

bool is_unchanged(const kernels::Problem& problem, const Sizing& before, const Sizing& now) {
  bool unchanged = true;
  for_each_integer(problem, [&](std::int64_t i) { unchanged &= before.sizes[i] == now.sizes[i]; });
  return unchanged;
}

}  // namespace

kernels::Problem problem_at(kernels::Problem problem, std::span<const std::int64_t> sizes) {
  for_each_integer(problem, [&](std::int64_t& integer) { integer = sizes[integer]; });
  return problem;
}

std::size_t place_blocks(std::span<const Block> blocks, std::span<const std::size_t> bytes,
                         std::vector<std::size_t>& offsets) {
  const auto room_of = [&](std::size_t block) {
    return round_up(std::min(bytes[block], kMostBlockBytes / blocks[block].copies),
                    kBufferAlignment);
  };
  const auto end_of = [&](std::size_t block) {
    return std::min(offsets[block] + blocks[block].copies * room_of(block), kMostBlockBytes);
  };
  offsets.assign(blocks.size(), 0);
  std::size_t total = 0;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    for (const std::uint32_t below : blocks[block].below) {
      offsets[block] = std::max(offsets[block], end_of(below));
    }
    total = std::max(total, end_of(block));
    offsets.resize(std::max(offsets.size(), blocks[block].copies * blocks.size()));
    for (std::size_t copy = 1; copy < blocks[block].copies; ++copy) {
      offsets[copy * blocks.size() + block] = offsets[block] + copy * room_of(block);
    }
  }
  return total;
}

std::optional<Sizing> size_plan(const SizeRules& rules, bool repeated,
                                std::span<const std::int64_t> symbols, kernels::Planner& planner,
                                const Sizing* earlier) {
  std::optional<std::vector<std::int64_t>> sizes = rules.formulas.evaluate(symbols);
  if (!sizes) return std::nullopt;
  Sizing sizing{*std::move(sizes)};
  sizing.calls.reserve(rules.problems.size());
  for (std::size_t i = 0; i < rules.problems.size(); ++i) {
    if (earlier != nullptr && is_unchanged(rules.problems[i], *earlier, sizing)) {
      sizing.calls.push_back(earlier->calls[i]);
      continue;
    }
    const kernels::CallRef call =
        planner.plan(problem_at(rules.problems[i], sizing.sizes), /*tune=*/repeated);
    if (call == nullptr) return std::nullopt;
    const auto [name, bytes] = call->packing();
    sizing.calls.push_back({call, hash_text(name), bytes, repeated ? call->retain() : nullptr});
  }
  std::vector<std::size_t> bytes(rules.blocks.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = sizing.bytes(rules.blocks[i]);
  sizing.arena_bytes = place_blocks(rules.blocks, bytes, sizing.offsets);
  return sizing;
}

}  // namespace weft::compiler
