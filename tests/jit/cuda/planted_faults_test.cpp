// Faults planted in what the compiler really makes. Each program is first seen to be right without
// its fault.
#include <algorithm>
#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "jit/executors.h"
#include "jit/pipeline.h"
#include "runtime/types/elements.h"
#include "tests/jit/cuda/device_test.h"
#include "tests/support/errors.h"
#include "tracer/ir/builder.h"

namespace weft::test {
namespace {

using compiler::Plan;
using ir::Primitive;

// A graph from float32 inputs to one output, with seeded inputs on the GPU.
class Subject {
 public:
  using Body = std::function<ir::Value(ir::Builder&, const std::vector<ir::Value>&)>;

  Subject(const std::vector<Shape>& shapes, const Body& body) {
    ir::Builder builder;
    std::vector<ir::Value> inputs;
    std::mt19937 random(0);
    for (const Shape& shape : shapes) {
      inputs.push_back(builder.input({.dtype = DType::Float32, .shape = shape}));
      signature_.inputs.emplace_back(shape.size() == 4 ? Layout::channels_last(4)
                                                       : Layout::row_major(shape.size()));
      std::vector<float> values(shape.numel());
      for (float& value : values) value = std::uniform_real_distribution<float>()(random);
      const Buffer host(Device::cpu(), values.data(), values.size() * sizeof(float), nullptr);
      inputs_.push_back(copy_buffer(host, gpu()));
    }
    const ir::Value output = body(builder, inputs);
    shape_ = output.shape().pinned();
    graph_ = std::move(builder).finish({&output, 1});
  }

  // Lets `plant` spoil the plan, runs it twice, and returns the result's error.
  double error_with(const std::function<void(Plan&)>& plant,
                    const std::function<void(compiler::Sizing&)>& plant_in_calls = {}) const {
    compiler::Backend& backend = compiler::cuda_backend(gpu());
    compiler::PlannedProgram planned = compiler::plan_program(graph_, signature_, backend);
    compiler::Sizing sizing =
        size_plan(planned.plan.sizes, planned.plan.repeated, {}, backend.planner()).value();
    plant(planned.plan);
    if (plant_in_calls) plant_in_calls(sizing);
    const std::unique_ptr<compiler::Runner> runner = backend.load(std::move(planned.plan));
    std::vector<compiler::Binding> bindings;
    const Buffer output(gpu(), planned.outputs.at(0).bytes.value);
    for (const auto& input : inputs_) bindings.push_back(binding_of(*input));
    bindings.push_back(binding_of(output));
    runner->run(bindings, sizing);
    runner->run(bindings, sizing);
    return relative_error(values_of(output, planned.outputs[0].layout), expected());
  }

  double error() const {
    return error_with([](Plan& /*plan*/) {});
  }

 private:
  static compiler::Binding binding_of(const Buffer& buffer) {
    return {reinterpret_cast<std::uintptr_t>(buffer.data()), buffer.serial()};
  }

  // In row-major order.
  std::vector<double> values_of(const Buffer& buffer, const Layout& layout) const {
    std::vector<double> stored(shape_.numel());
    load_elements(DType::Float32, copy_buffer(buffer, Device::cpu())->data(), std::span(stored));
    const Dims strides = layout.strides(shape_);
    std::vector<double> values;
    for (std::int64_t index = 0; index < shape_.numel(); ++index) {
      std::int64_t offset = 0;
      std::int64_t rest = index;
      for (std::size_t dim = shape_.size(); dim-- > 0; rest /= shape_[dim]) {
        offset += rest % shape_[dim] * strides[dim];
      }
      values.push_back(stored[offset]);
    }
    return values;
  }

  std::vector<double> expected() const {
    std::vector<ir::Argument> arguments;
    for (const auto& input : inputs_) arguments.emplace_back(input.get());
    const auto program = compiler::interpreting_executor().compile(graph_, signature_);
    const ir::Storage result = program->run(arguments).at(0);
    return values_of(*result.buffer, result.layout);
  }

  ir::Graph graph_;
  ir::Signature signature_{.device = gpu(), .tf32 = {false, false}, .repeated = true};
  Shape shape_;
  std::vector<std::shared_ptr<Buffer>> inputs_;
};

constexpr double kRounding = 1e-5;

void for_each_instruction(Plan& plan, loop::Opcode opcode,
                          const std::function<void(loop::Kernel&, loop::Id)>& visit) {
  for (loop::Kernel& kernel : plan.kernels) {
    for (loop::Id id = 0; id < std::ssize(kernel.instructions); ++id) {
      if (kernel.instructions[id].opcode == opcode) visit(kernel, id);
    }
  }
}

Subject convolution(std::int64_t channels) {
  return {{{2, channels, 6, 6}, {8, channels, 3, 3}}, [](ir::Builder& builder, const auto& in) {
            return builder.apply(Primitive::Convolution, {in[0], in[1]},
                                 {Dims{1, 1}, Dims{1, 1}, Dims{1, 1}, std::int64_t{1}});
          }};
}

// exp(a x b): a library call, and then a kernel.
Subject matmul_then_kernel() {
  return {{{16, 4}, {4, 32}}, [](ir::Builder& builder, const auto& in) {
            return builder.apply(Primitive::Exp,
                                 {builder.apply(Primitive::Matmul, {in[0], in[1]})});
          }};
}

// A library call that also takes memory from the driver whenever it runs.
class Allocating final : public kernels::Call {
 public:
  explicit Allocating(kernels::CallRef call) : call_(std::move(call)) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  void run(const kernels::Arguments& arguments) const override {
    held_.push_back(std::make_unique<Buffer>(gpu(), 1 << 20));
    call_->run(arguments);
  }

 private:
  kernels::CallRef call_;
  mutable std::vector<std::unique_ptr<Buffer>> held_;
};

TEST(PlantedFault, AnOverrun) {
  WEFT_SIMULATED_ONLY();
  const Subject subject({{960}}, [](ir::Builder& builder, const auto& in) {
    return builder.apply(Primitive::Exp, {in[0]});
  });
  ASSERT_LT(subject.error(), kRounding);
  // The last block is not full, and its spare threads now store too.
  const auto drop_bounds_checks = [](Plan& plan) {
    for (const loop::Opcode opcode : {loop::Opcode::Less, loop::Opcode::LessEqual}) {
      for_each_instruction(plan, opcode, [](loop::Kernel& kernel, loop::Id id) {
        kernel.instructions[id] = {.type = {DType::Bool}, .literal = std::int64_t{1}};
      });
    }
  };
  EXPECT_ERROR(subject.error_with(drop_bounds_checks), "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_TRUE(violated("out of bounds"));
}

TEST(PlantedFault, AMissingBarrier) {
  WEFT_SIMULATED_ONLY();
  const Subject subject({{4, 4096}}, [](ir::Builder& builder, const auto& in) {
    return builder.apply(Primitive::ReduceSum, {in[0]}, {Dims{1}});
  });
  ASSERT_LT(subject.error(), kRounding);
  const auto drop_barriers = [](Plan& plan) {
    for_each_instruction(plan, loop::Opcode::Barrier, [](loop::Kernel& kernel, loop::Id id) {
      std::erase(kernel.body, id);
      for (loop::Instruction& instruction : kernel.instructions) std::erase(instruction.body, id);
    });
  };
  EXPECT_THROW(subject.error_with(drop_barriers), Error);
  EXPECT_TRUE(violated("missing barrier"));
}

// cuDNN accepts the strides and plans for them: only the result shows the fault. Plans are cached,
// so the faulty one is for sizes that no other test uses.
TEST(PlantedFault, SwappedStrides) {
  WEFT_SIMULATED_ONLY();
  ASSERT_LT(convolution(8).error(), kRounding);
  const sim::Counters before = sim::counters();
  sim::swap_next_cudnn_strides();
  EXPECT_GT(convolution(44).error(), 100 * kRounding);
  EXPECT_EQ((sim::counters() - before).convolutions, 2);
}

TEST(PlantedFault, AnAllocationDuringCapture) {
  WEFT_SIMULATED_ONLY();
  const Subject subject = matmul_then_kernel();
  ASSERT_LT(subject.error(), kRounding);
  memory_of(gpu()).empty_cache();
  const auto allocate = [](compiler::Sizing& sizing) {
    sizing.calls.at(0).call = std::make_shared<Allocating>(sizing.calls[0].call);
  };
  EXPECT_THROW(subject.error_with([](Plan& /*plan*/) {}, allocate), Error);
  EXPECT_TRUE(violated("an allocation during capture"));
  EXPECT_LT(subject.error(), kRounding) << "the failed capture left the streams unusable";
}

TEST(PlantedFault, ABranchJoinedTooLate) {
  WEFT_SIMULATED_ONLY();
  const Subject subject = matmul_then_kernel();
  ASSERT_LT(subject.error_with([](Plan& plan) { plan.steps.at(0).join = 1; }), kRounding);
  EXPECT_THROW(subject.error_with([](Plan& plan) { plan.steps.at(0).join = 2; }), Error);
  EXPECT_TRUE(violated("missing dependency"));
}

}  // namespace
}  // namespace weft::test
