// Schedules and lowers a nest, or plans a library call, and says what the launch reads, writes and
// costs.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "jit/fusion/ordering.h"
#include "jit/planning/calls.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

class LaunchMaker {
 public:
  LaunchMaker(const ir::Graph& graph, const Aliases& aliases, const Target& target,
              const CallPlanner& calls);

  // One launch, or two for a reduction that is split. A `generic` kernel takes sizes as arguments.
  std::vector<Launch> make(const FusedOp& op, bool generic);

  // See Launches. It grows as launches need scratch memory.
  const std::vector<std::size_t>& bytes() const { return bytes_; }

 private:
  loop::TensorId add_scratch(std::size_t bytes);
  void describe(Launch& launch, const loop::Nest& nest, std::string_view origin) const;
  Launch kernel_launch(const loop::Nest& nest, loop::LoweredNest lowered,
                       std::string_view origin) const;
  std::vector<Launch> kernel_launches(const FusedOp& op, bool generic);
  Launch product(const ir::Node& node, bool adds_bias);
  std::vector<loop::TensorId> companions_of(const loop::Nest& nest, loop::TensorId result) const;
  Launch product_with_epilogue(const FusedOp& op);
  Launch collective(const ir::Node& node);

  const ir::Graph& graph_;
  const Aliases& aliases_;
  const Target& target_;
  const CallPlanner& calls_;
  std::vector<std::size_t> bytes_;
};

}  // namespace weft::compiler
