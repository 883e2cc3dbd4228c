// Layers, with PyTorch's names, defaults and initial weights. They are made on the CPU in float32.
#pragma once

#include <weft/functional.h>
#include <weft/module.h>
#include <weft/nn/conv.h>
#include <weft/nn/pool.h>
#include <weft/tensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft::nn {

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  /// [out_features, in_features].
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

struct BatchNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = true;
  /// Without running statistics, the batch's are used in eval mode too.
  bool track_running_stats = true;
};

/// What the batch norm layers share. They differ only in the inputs that they accept.
struct BatchNorm : Module {
  double eps;
  double momentum;
  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  WEFT_MEMBERS(weight, bias, running_mean, running_var, num_batches_tracked)

 protected:
  BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options);
  Tensor normalize(const Tensor& input) const;
};

/// For [N, C] or [N, C, L].
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

/// For [N, C, H, W].
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

struct ReLU : Module {
  Tensor operator()(const Tensor& input) const { return relu(input); }
};

/// Does nothing in eval mode.
struct Dropout : Module {
  Dropout() = default;
  explicit Dropout(double probability);
  Tensor operator()(const Tensor& input) const {
    return dropout(input, p, {.training = is_training()});
  }

  double p = 0.5;
};

/// A module that takes one tensor and gives one.
template <typename M>
concept Layer = std::derived_from<M, Module> && std::is_invocable_r_v<Tensor, const M&, Tensor>;

/// Layers that are applied one after another. Their names are "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <Layer... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <Layer M>
  void append(M layer) {
    auto call = [](const Module& self, const Tensor& input) -> Tensor {
      return static_cast<const M&>(self)(input);
    };
    entries_.push_back({std::make_unique<M>(std::move(layer)), call});
  }

  std::size_t size() const { return entries_.size(); }

  /// Layer `index`. Throws if there is none, or if it is not an `M`.
  template <std::derived_from<Module> M = Module>
  const M& at(std::size_t index) const {
    const auto* layer = dynamic_cast<const M*>(&entry(index));
    if (layer == nullptr) refuse_type(index);
    return *layer;
  }
  template <std::derived_from<Module> M = Module>
  M& at(std::size_t index) {
    return const_cast<M&>(std::as_const(*this).template at<M>(index));
  }

  Tensor operator()(Tensor input) const;
  void visit_members(MemberVisitor& visitor) const override;

 private:
  struct Entry {
    std::unique_ptr<Module> layer;
    Tensor (*call)(const Module&, const Tensor&);
  };

  const Module& entry(std::size_t index) const;
  [[noreturn]] static void refuse_type(std::size_t index);

  std::vector<Entry> entries_;
};

}  // namespace weft::nn
