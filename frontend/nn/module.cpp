#include <weft/module.h>

#include <algorithm>
#include <utility>

#include "frontend/nn/part_registry.h"
#include "frontend/nn/quantize.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/nn/unlisted_members.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"

namespace weft::detail {

std::string_view take_name(std::string_view& names) {
  names.remove_prefix(names.find_first_not_of(", "));
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(name.size());
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

MemberTensor::MemberTensor(Tensor value) noexcept : Tensor(std::move(value)) {
  nn::register_part(*this);
}

MemberTensor::~MemberTensor() { nn::unregister_part(this); }

}  // namespace weft::detail

namespace weft::nn {
namespace {

// A module and all below it, under their full names. A shared one appears under each.
class Tree final : MemberVisitor {
 public:
  // A part of a tree that has been checked is not checked alone: it may be tied to the rest.
  explicit Tree(const Module& root, bool is_checked = false) {
    add("", root);
    if (!is_checked) check_members_are_listed(modules);
  }

  NamedModules<const Module> modules;
  // Of the root.
  NamedModules<const Module> children;
  NamedTensors parameters;
  NamedTensors buffers;
  NamedTensors persistent_buffers;

  NamedTensors parameters_and(const NamedTensors& others) const {
    NamedTensors all = parameters;
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }

 private:
  void add(const std::string& name, const Module& module) {
    modules.emplace_back(name, &module);
    prefix_ = name.empty() ? name : name + '.';
    module.visit_members(*this);
    if (modules.size() == 1) children = found_;
    for (const auto& [child_name, child] : std::exchange(found_, {})) add(child_name, *child);
  }

  std::string full(std::string_view name) const { return std::string(prefix_).append(name); }

  void visit(std::string_view name, const Parameter& parameter) override {
    if (parameter.defined()) parameters.emplace_back(full(name), parameter);
  }
  void visit(std::string_view name, const Buffer& buffer) override {
    if (!buffer.defined()) return;
    buffers.emplace_back(full(name), buffer);
    if (buffer.is_persistent()) persistent_buffers.push_back(buffers.back());
  }
  void visit(std::string_view name, const Module& child) override {
    found_.emplace_back(full(name), &child);
  }

  // Of the module that is being visited.
  std::string prefix_;
  NamedModules<const Module> found_;
};

bool is_same(const Tensor& a, const Tensor& b) { return a.is_same(b); }
bool is_same(const Module* a, const Module* b) { return a == b; }

template <typename T>
using Named = std::vector<std::pair<std::string, T>>;

template <typename T>
Named<T> without_repeats(const Named<T>& all) {
  Named<T> distinct;
  for (const auto& named : all) {
    auto is_repeat = [&](const auto& seen) { return is_same(seen.second, named.second); };
    if (std::ranges::none_of(distinct, is_repeat)) distinct.push_back(named);
  }
  return distinct;
}

template <typename T>
std::vector<T> without_names(const Named<T>& all) {
  std::vector<T> plain;
  for (const auto& [name, item] : all) plain.push_back(item);
  return plain;
}

// For the modules of a root that is not const, which are visited as const all the same.
NamedModules<Module> as_mutable(const NamedModules<const Module>& modules) {
  NamedModules<Module> result;
  for (const auto& [name, module] : modules) result.emplace_back(name, const_cast<Module*>(module));
  return result;
}

void apply_below(Module& module, const std::function<void(Module&)>& function, bool is_checked) {
  for (const auto& [name, child] : as_mutable(without_repeats(Tree(module, is_checked).children))) {
    apply_below(*child, function, /*is_checked=*/true);
  }
  function(module);
}

void move_tensors(const Module& module, std::optional<Device> device, std::optional<DType> dtype) {
  if (dtype && !is_floating_point(*dtype)) {
    fail("Module::to: the dtype must be a floating-point one, not {}", *dtype);
  }
  const Tree tree(module);
  // The codes of a quantised weight were chosen for these very numbers.
  std::vector<Tensor> scales;
  for (const auto& [name, each] : tree.modules) {
    if (const auto* weight = dynamic_cast<const QuantizedWeight*>(each))
      scales.push_back(weight->scales);
  }
  for (const auto& [name, tensor] : tree.parameters_and(tree.buffers)) {
    const bool converts =
        tensor.is_floating_point() &&
        std::ranges::none_of(scales, [&](const Tensor& kept) { return kept.is_same(tensor); });
    dispatch::move_in_place(tensor, device, converts ? dtype : std::nullopt);
  }
}

}  // namespace

Module::Module() noexcept { register_part(*this, &module_end_ + 1, nullptr); }

Module::Module(Module&& other) noexcept : training_(other.training_) {
  register_part(*this, &module_end_ + 1, &other);
}

Module::~Module() { unregister_part(this); }

std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }

NamedTensors Module::named_parameters() const { return without_repeats(Tree(*this).parameters); }

std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

NamedTensors Module::named_buffers() const { return without_repeats(Tree(*this).buffers); }

std::vector<Module*> Module::modules() { return without_names(named_modules()); }

std::vector<const Module*> Module::modules() const { return without_names(named_modules()); }

NamedModules<Module> Module::named_modules() {
  return as_mutable(std::as_const(*this).named_modules());
}

NamedModules<const Module> Module::named_modules() const {
  return without_repeats(Tree(*this).modules);
}

std::vector<Module*> Module::children() { return without_names(named_children()); }

std::vector<const Module*> Module::children() const { return without_names(named_children()); }

NamedModules<Module> Module::named_children() {
  return as_mutable(std::as_const(*this).named_children());
}

NamedModules<const Module> Module::named_children() const {
  return without_repeats(Tree(*this).children);
}

void Module::apply(const std::function<void(Module&)>& function) {
  apply_below(*this, function, /*is_checked=*/false);
}

StateDict Module::state_dict() const {
  StateDict state;
  const Tree tree(*this);
  for (const auto& [name, tensor] : tree.parameters_and(tree.persistent_buffers)) {
    if (!state.emplace(name, tensor.detach()).second) {
      fail("state_dict: two members are named '{}'", name);
    }
  }
  return state;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, const LoadStateOptions& options) {
  detail::QuantizedLikeState quantized(*this, state);
  const StateDict own = state_dict();
  IncompatibleKeys keys = detail::pair_with_module("load_state_dict", state, own, options.strict);
  std::vector<detail::Load> loads;
  for (const auto& [name, target] : own) {
    if (state.contains(name)) loads.push_back({target, state.at(name)});
  }
  detail::load_values(loads);
  quantized.keep();
  return keys;
}

void Module::to(Device device) { move_tensors(*this, device, std::nullopt); }

void Module::to(DType dtype) { move_tensors(*this, std::nullopt, dtype); }

void Module::to(Device device, DType dtype) { move_tensors(*this, device, dtype); }

void Module::train(bool training) {
  for (const auto& [name, module] : Tree(*this).modules) module->training_ = training;
}

void Module::zero_grad() {
  for (const auto& [name, parameter] : Tree(*this).parameters) parameter.set_grad({});
}

void Module::requires_grad_(bool requires_grad) {
  for (const auto& [name, parameter] : Tree(*this).parameters) {
    parameter.requires_grad_(requires_grad);
  }
}

}  // namespace weft::nn
