// vmap on lists of tensors: the function is captured for one example, and its graph is batched.
#include <weft/autograd.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "autograd/batching.h"
#include "autograd/capture.h"
#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/random_state.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/transforms/linearization.h"

namespace weft::detail {
namespace {

using autograd::CapturedFunction;
using autograd::Variable;
using Dim = BatchDims::Dim;

// The draws that the function makes. A backward pass may repeat one that was made before it was
// called, and that one stays the same for all examples.
class BatchDraws final : public DrawScope {
 public:
  BatchDraws(Randomness randomness, std::int64_t size) : randomness_(randomness), size_(size) {}

  dispatch::RandomDraw draw(std::int64_t count) override {
    if (randomness_ == Randomness::Error) {
      fail("vmap: the function draws random numbers; set randomness to Same or Different");
    }
    if (randomness_ == Randomness::Same) return draw_outside(count);
    check_sizes("vmap", {size_, count});
    const dispatch::RandomDraw draw = draw_outside(size_ * count);
    offsets_.emplace_back(draw.offset.to<std::int64_t>());
    return draw;
  }

  // Of the draws that left room for every example.
  const std::vector<Number>& offsets() const { return offsets_; }

 private:
  Randomness randomness_;
  std::int64_t size_;
  std::vector<Number> offsets_;
};

// `count` entries, from that many or from one.
std::vector<Dim> entries_of(const char* option, const BatchDims& dims, std::size_t count,
                            const char* what) {
  const std::vector<Dim>& given = dims.entries();
  if (given.size() == 1) return std::vector<Dim>(count, given.front());
  if (given.size() != count) {
    fail("vmap: {} has {} entries, but there are {} {}", option, given.size(), count, what);
  }
  return given;
}

class Vmap {
 public:
  Vmap(const Tensors& inputs, const std::vector<std::size_t>& counts, const VmapOptions& options)
      : inputs_(inputs), options_(options) {
    const std::vector<Dim> dims =
        entries_of("in_dims", options.in_dims, counts.size(), "arguments");
    std::size_t input = 0;
    for (std::size_t argument = 0; argument < counts.size(); ++argument) {
      for (const std::size_t end = input + counts[argument]; input < end; ++input) {
        if (dims[argument] && inputs[input].defined()) add_mapped(argument, input, *dims[argument]);
      }
    }
    if (mapped_.empty()) fail("vmap: no tensor is mapped over, so the batch has no size");
  }

  // Needs an open scope.
  Tensors run(const TensorFunction& function) {
    std::vector<Variable> arguments;
    for (const Mapped& mapped : mapped_) arguments.push_back(read(inputs_[mapped.input], "vmap"));
    CapturedFunction captured = capture(function);
    forget_unwatched_history(captured);

    const auto [op, attributes] = autograd::batched_call(captured.graph, batching_);
    ShortVector<Variable> results = autograd::apply(*op, captured, arguments, device_, attributes);
    Tensors tensors;
    auto next = results.begin();
    for (const bool defined : defined_results_) {
      tensors.push_back(defined ? make_tensor(std::move(*next++)) : Tensor());
    }
    return tensors;
  }

 private:
  struct Mapped {
    std::size_t argument;
    std::size_t input;
  };

  void add_mapped(std::size_t argument, std::size_t input, std::int64_t given_dim) {
    const TensorImpl& impl = impl_of(inputs_[input], "vmap");
    const Shape& shape = impl.shape();
    const std::int64_t dim = given_dim < 0 ? given_dim + std::ssize(shape) : given_dim;
    if (dim < 0 || dim >= std::ssize(shape)) {
      fail("vmap: argument {} is {}, which has no dimension {} to map over", argument, impl.type(),
           given_dim);
    }
    if (mapped_.empty()) {
      size_ = shape[dim];
      device_ = impl.device();
    } else if (shape[dim] != size_ || impl.device() != device_) {
      fail("vmap: argument {} has {} examples on {}, but argument {} has {} on {}",
           mapped_.front().argument, size_, device_, argument, shape[dim], impl.device());
    }
    mapped_.push_back({argument, input});
    batching_.input_dims.emplace_back(dim);
    ir::TensorType& example = examples_.emplace_back(impl.dtype());
    for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
      if (i != dim) example.shape.push_back(shape[i]);
    }
  }

  CapturedFunction capture(const TensorFunction& function) {
    BatchDraws draws(options_.randomness, size_);
    // It reads the result of every op, and here there are none to read.
    const autograd::DetectAnomalyGuard no_anomalies(false);
    CapturedFunction captured =
        autograd::Capture::run(examples_, device_, [&](const std::vector<Variable>& placeholders) {
          return read_results(call(function, placeholders));
        });
    batching_.input_dims.resize(captured.graph.inputs().size());
    batching_.draws_apart.resize(mapped_.size());
    for (const auto& input : captured.captured) {
      const Number* number = std::get_if<Number>(&input);
      batching_.draws_apart.push_back(number && std::ranges::count(draws.offsets(), *number) > 0);
    }
    return captured;
  }

  Tensors call(const TensorFunction& function, const std::vector<Variable>& placeholders) const {
    Tensors arguments = inputs_;
    for (std::size_t i = 0; i < mapped_.size(); ++i) {
      arguments[mapped_[i].input] = make_tensor(placeholders[i]);
    }
    Tensors results = function(arguments);
    for (std::size_t i = 0; i < mapped_.size(); ++i) {
      if (impl_of(arguments[mapped_[i].input], "vmap").cell->value != placeholders[i].value) {
        fail("vmap: the function changes argument {} in place; clone() it first",
             mapped_[i].argument);
      }
    }
    return results;
  }

  std::vector<Variable> read_results(const Tensors& results) {
    const std::vector<Dim> dims =
        entries_of("out_dims", options_.out_dims, results.size(), "tensors in the result");
    std::vector<Variable> variables;
    for (std::size_t i = 0; i < results.size(); ++i) {
      defined_results_.push_back(results[i].defined());
      if (!results[i].defined()) continue;
      variables.push_back(read(results[i], "vmap"));
      Dim& dim = batching_.output_dims.emplace_back();
      if (dims[i]) dim = wrap_dim("vmap: out_dims", *dims[i], results[i].shape().size() + 1);
    }
    return variables;
  }

  const Tensors& inputs_;
  const VmapOptions& options_;
  Device device_;
  std::int64_t size_ = 0;
  std::vector<Mapped> mapped_;
  std::vector<ir::TensorType> examples_;
  std::vector<bool> defined_results_;
  autograd::Batching batching_;
};

}  // namespace

Tensors flat_vmap(const TensorFunction& function, const Tensors& inputs,
                  const std::vector<std::size_t>& counts, const VmapOptions& options) {
  Vmap vmap(inputs, counts, options);
  Tensors results;
  current_trace().batch([&] { results = vmap.run(function); });
  return results;
}

}  // namespace weft::detail
