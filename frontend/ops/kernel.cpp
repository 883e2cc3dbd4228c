#include <weft/kernel.h>

#include <weft/custom_function.h>
#include <weft/from_host.h>
#include <weft/ops.h>
#include <algorithm>
#include <cctype>
#include "frontend/ops/record.h"
#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/tensor_impl.h"
#include "kernels/host_function.h"

namespace weft {
namespace {

using Tensors = std::vector<Tensor>;

// The limits of every GPU that we run on.
constexpr std::int64_t kMaxThreads = 1024;
constexpr std::int64_t kMaxBlocks = 0x7FFFFFFF;

const TensorSpec& spec_at(std::span<const TensorSpec> specs, std::size_t index, const char* what) {
  if (index >= specs.size()) fail("there is no {} {}; there are {}", what, index, specs.size());
  return specs[index];
}

bool is_identifier(const std::string& name) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, fits);
}

}  // namespace

class WEFT_INTERNAL KernelCall final : public autograd::Function<KernelCall> {
 public:
  std::string op_type_name() const override { return kernel_ ? kernel_->name : "Kernel"; }

  Tensors forward(std::shared_ptr<const KernelDefinition> kernel, const Tensors& inputs) {
    kernel_ = std::move(kernel);
    for (const Tensor& input : inputs) inputs_.push_back({input.shape(), input.dtype()});
    results_ = kernel_->results ? kernel_->results(inputs) : std::vector{inputs_[0]};
    if (results_.empty()) fail("{}: a kernel must have a result", kernel_->name);
    Tensors results = ops::fused([&] { return run(inputs); });
    if (kernel_->backward) {
      Tensors saved = inputs;
      saved.insert(saved.end(), results.begin(), results.end());
      save_for_backward(std::move(saved));
    }
    return results;
  }

  Tensors backward(const Tensors& gradients) {
    if (!kernel_->backward)
      fail("{}: the kernel has no backward; give it one, or detach() its inputs", kernel_->name);
    const Tensors& saved = saved_tensors();
    const auto middle = saved.begin() + std::ssize(inputs_);
    return kernel_->backward({{saved.begin(), middle}, {middle, saved.end()}, gradients});
  }

 private:
  // The primitive takes and gives vectors that are not empty.
  Tensors run(const Tensors& inputs) const {
    const Device device = inputs[0].device();
    const bool on_host = device == Device::cpu();
    if (on_host ? !kernel_->cpu : kernel_->cuda.empty()) {
      fail("{}: the inputs are on {}, but the kernel has no {}", kernel_->name, device,
           on_host ? "`cpu` function" : "`cuda` source");
    }
    Tensors vectors;
    Dims dtypes;
    Shape lengths;
    if (on_host) {
      vectors.push_back(host_function());
      dtypes.push_back(static_cast<std::int64_t>(DType::Int64));
      lengths.push_back(1);
    }
    for (const Tensor& input : inputs) {
      vectors.push_back(input.numel() > 0 ? input.flatten()
                                          : zeros({1}, {.dtype = input.dtype(), .device = device}));
    }
    for (const auto& [shape, dtype] : results_) {
      detail::check_sizes(kernel_->name + ": a result", shape);
      dtypes.push_back(static_cast<std::int64_t>(dtype));
      lengths.push_back(std::max<std::int64_t>(shape.numel(), 1));
    }
    const std::vector<dispatch::Operand> operands(vectors.begin(), vectors.end());
    Tensors results = dispatch::apply_all(ir::primitive_op(ir::Primitive::Custom), operands,
                                          {kernel_->name, on_host ? std::string() : kernel_->cuda,
                                           dtypes, lengths, on_host ? Dims{0, 0} : launch(inputs)});
    if (on_host) {
      ops::require(results[0] == 0, results[0], kernel_->name + ": {text}");
      results.erase(results.begin());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Shape& shape = results_[i].shape;
      results[i] = results[i].narrow(0, 0, shape.numel()).reshape(shape);
    }
    return results;
  }

  Dims launch(const Tensors& inputs) const {
    KernelLaunch chosen;
    if (kernel_->launch) {
      chosen = kernel_->launch(inputs);
    } else {
      chosen.arguments = {results_[0].shape.numel()};
      chosen.blocks = (chosen.arguments[0] + chosen.threads - 1) / chosen.threads;
    }
    if (chosen.blocks < 0 || chosen.blocks > kMaxBlocks || chosen.threads < 1 ||
        chosen.threads > kMaxThreads) {
      fail("{}: a launch has up to {} blocks of 1 to {} threads, not {} of {}", kernel_->name,
           kMaxBlocks, kMaxThreads, chosen.blocks, chosen.threads);
    }
    Dims sizes = {chosen.blocks, chosen.threads};
    for (const std::int64_t argument : chosen.arguments) sizes.push_back(argument);
    return sizes;
  }

  // A tensor that holds the function's address, and keeps the function for as long as it is needed.
  Tensor host_function() const {
    struct Held {
      kernels::HostFunction function;
      const kernels::HostFunction* address = &function;
    };
    const auto held = std::make_shared<Held>();
    held->function = [kernel = kernel_, input_specs = inputs_, result_specs = results_](
                         auto inputs, auto results) {
      KernelArrays arrays;
      arrays.input_specs_ = input_specs;
      arrays.result_specs_ = result_specs;
      arrays.inputs_ = inputs;
      arrays.results_ = results;
      struct Inside {
        Inside() { detail::is_in_user_kernel = true; }
        ~Inside() { detail::is_in_user_kernel = false; }
      };
      const Inside inside;
      kernel->cpu(arrays);
    };
    return borrow(static_cast<const void*>(&held->address), {1}, DType::Int64,
                  {.owner = held, .immutable = true});
  }

  std::shared_ptr<const KernelDefinition> kernel_;
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> results_;
};

const TensorSpec& KernelArrays::input_spec(std::size_t index) const {
  return spec_at(input_specs_, index, "input");
}

const TensorSpec& KernelArrays::result_spec(std::size_t index) const {
  return spec_at(result_specs_, index, "result");
}

std::size_t KernelArrays::count_of(const TensorSpec& spec, DType dtype) {
  if (spec.dtype != dtype) fail("it asks for the elements of a {} tensor as {}", spec.dtype, dtype);
  return spec.shape.numel();
}

Kernel::Kernel(KernelDefinition definition) {
  if (!is_identifier(definition.name))
    fail("Kernel: the name must be an identifier, not '{}'", definition.name);
  if (!definition.cpu && definition.cuda.empty())
    fail("{}: a kernel needs a `cpu` function or `cuda` source", definition.name);
  definition_ = std::make_shared<const KernelDefinition>(std::move(definition));
}

Tensors Kernel::operator()(const Tensors& inputs) const {
  const std::string& name = definition_->name;
  if (inputs.empty()) fail("{}: a kernel must have an input", name);
  for (const Tensor& input : inputs) {
    if (const Device device = detail::impl_of(input, name).device(); device != inputs[0].device()) {
      fail("{}: the inputs must be on one device, but are on {} and {}", name, inputs[0].device(),
           device);
    }
  }
  return KernelCall::apply(definition_, inputs);
}

}  // namespace weft
