/// @file
/// Layers in a row.
#pragma once

#include <weft/nn/hooks.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::nn {

/// A module that takes one tensor and gives one.
template <typename M>
concept Layer = std::derived_from<M, Module> && std::is_invocable_r_v<Tensor, const M&, Tensor>;

/// Layers that are applied one after another. Their names are "0", "1" and so on.
class Sequential : public Hookable {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Adds a layer at the end.
  template <std::derived_from<Module> M>
  void append(M layer) {
    static_assert(Layer<M>, "A layer's operator() must be const, and take and give one Tensor.");
    auto call = [](const Module& self, const Tensor& input) -> Tensor {
      return static_cast<const M&>(self)(input);
    };
    entries_.push_back({std::make_unique<M>(std::move(layer)), call});
  }

  /// The number of layers.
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

  Tensor operator()(const Tensor& input) const;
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
#pragma GCC visibility pop
