#include "frontend/io/onnx/import/onnx_model.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "frontend/io/onnx/import/planning.h"
#include "frontend/io/onnx/model_file.h"
#include "frontend/io/onnx/tensor_data.h"
#include "frontend/nn/quantizable_matrix.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/handlers.h"

namespace weft::detail {

struct OnnxState {
  struct Member {
    std::string name;
    io::onnx::Slot slot = io::onnx::kNoSlot;
    // One of the two is defined, until the parameter is quantised.
    nn::Parameter parameter;
    nn::Buffer buffer;
    std::unique_ptr<QuantizableMatrix> matrix;

    io::onnx::Value value() const {
      if (parameter.defined()) return Tensor(parameter);
      if (buffer.defined()) return Tensor(buffer);
      return io::onnx::QuantizedMatrix{matrix->quantized.get(), matrix->transposed};
    }
  };

  io::onnx::Program program;
  // A matrix points at its parameter, so they never move.
  std::deque<Member> members;
  std::vector<io::OnnxValueInfo> inputs;
  std::vector<io::OnnxValueInfo> outputs;
  // For a model that has no tensor to tell by.
  Device device;
};

}  // namespace weft::detail

namespace weft::io {
namespace {

OnnxValueInfo declaration_of(const onnx::ValueInfo& info) {
  if (!info.is_tensor) fail("its input or output '{}' is not a tensor", info.name);
  OnnxValueInfo declared{.name = info.name, .dtype = onnx::find_dtype(info.type)};
  if (!info.shape) return declared;
  declared.shape.emplace();
  for (const onnx::Dimension& dim : *info.shape) declared.shape->push_back(dim.size.value_or(-1));
  return declared;
}

// Any floating-point type stands for another, since the module may have been converted.
void check_input(const OnnxValueInfo& declared, const Tensor& given) {
  if (!given.defined()) fail("input '{}' is undefined", declared.name);
  if (declared.dtype && declared.dtype != given.dtype() &&
      !(is_floating_point(*declared.dtype) && given.is_floating_point())) {
    fail("input '{}' must be {}, but is {}", declared.name, *declared.dtype, given.dtype());
  }
  const auto fits = [](std::int64_t wanted, std::int64_t size) {
    return wanted == -1 || wanted == size;
  };
  if (declared.shape && !std::ranges::equal(*declared.shape, given.shape(), fits)) {
    fail("input '{}' must be {}, but is {}", declared.name, Shape(*declared.shape), given.shape());
  }
}

std::vector<std::string> names_of(const std::vector<OnnxValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &OnnxValueInfo::name);
  return names;
}

void add_member(detail::OnnxState& state, onnx::Weight weight) {
  detail::OnnxState::Member& member = state.members.emplace_back(weight.name, weight.slot);
  const Tensor value = weight.value.to(state.device);
  if (weight.role != onnx::Role::Parameter) {
    member.buffer = nn::Buffer(value, {.persistent = weight.role == onnx::Role::Buffer});
    return;
  }
  // Parameter's constructor would copy the elements.
  static_cast<Tensor&>(member.parameter) = value.requires_grad_();
  if (weight.transposed) {
    member.matrix =
        std::make_unique<detail::QuantizableMatrix>(&member.parameter, *weight.transposed);
  }
}

Device device_of_call(const detail::OnnxState& state, const std::vector<Tensor>& inputs) {
  for (const detail::OnnxState::Member& member : state.members) {
    if (member.parameter.defined()) return member.parameter.device();
    if (member.buffer.defined()) return member.buffer.device();
  }
  return inputs.empty() ? state.device : inputs[0].device();
}

}  // namespace

OnnxModel onnx::import_model(Model model, const LoadOnnxOptions& options) {
  auto state = std::make_unique<detail::OnnxState>();
  state->device = options.device;
  Graph& graph = model.graph;
  if (!options.outputs.empty()) graph.outputs.clear();
  for (const std::string& name : options.outputs) graph.outputs.push_back({name});
  std::set<std::string> initialized;
  for (const TensorData& data : graph.initializers) initialized.insert(data.name);
  for (const ValueInfo& input : graph.inputs) {
    if (!initialized.contains(input.name)) state->inputs.push_back(declaration_of(input));
  }
  for (const ValueInfo& output : graph.outputs) state->outputs.push_back(declaration_of(output));

  Plan plan = make_plan(std::move(model));
  state->program = std::move(plan.program);
  for (Weight& weight : plan.weights) add_member(*state, std::move(weight));
  OnnxModel module(std::move(state));
  module.eval();
  return module;
}

OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options) {
  return naming_errors("load_onnx", path, [&] {
    return onnx::import_model(onnx::read_model(path, {.lazily = true}), options);
  });
}

OnnxModel::OnnxModel(std::unique_ptr<detail::OnnxState> state) : state_(std::move(state)) {}
OnnxModel::OnnxModel(OnnxModel&& other) noexcept = default;
OnnxModel& OnnxModel::operator=(OnnxModel&& other) noexcept = default;
OnnxModel::~OnnxModel() = default;

std::vector<Tensor> OnnxModel::operator()(const std::vector<Tensor>& inputs) const {
  std::vector<Tensor> outputs;
  const auto run = [&] {
    if (inputs.size() != state_->inputs.size()) {
      fail("it takes {} inputs, but is given {}", state_->inputs.size(), inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) check_input(state_->inputs[i], inputs[i]);
    const onnx::Program& program = state_->program;
    onnx::Frame frame{program.opset, program.slots, device_of_call(*state_, inputs), is_training()};
    for (const auto& member : state_->members) frame.slots[member.slot] = member.value();
    for (const onnx::Value& output :
         onnx::run_block(program.block, {inputs.begin(), inputs.end()}, frame)) {
      outputs.push_back(output.tensor(frame.device));
    }
  };
  with_error_context(run, [] { return "OnnxModel"; });
  return outputs;
}

const std::vector<OnnxValueInfo>& OnnxModel::inputs() const { return state_->inputs; }
const std::vector<OnnxValueInfo>& OnnxModel::outputs() const { return state_->outputs; }
std::vector<std::string> OnnxModel::input_names() const { return names_of(inputs()); }
std::vector<std::string> OnnxModel::output_names() const { return names_of(outputs()); }

void OnnxModel::visit_members(nn::MemberVisitor& visitor) const {
  if (!state_) return;
  for (const auto& member : state_->members) {
    if (member.buffer.defined()) {
      visitor.visit(member.name, member.buffer);
    } else {
      visitor.visit(member.name, member.parameter);
    }
    if (member.matrix) visitor.visit(member.name, *member.matrix);
  }
}

}  // namespace weft::io
