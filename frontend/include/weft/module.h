/// @file
/// Modules: plain structs that list their parameters, buffers and children with WEFT_MEMBERS.
#pragma once

#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/state_dict.h>
#include <weft/tensor.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::detail {

/// A tensor whose address is on record while it lives, so that a module which holds it can tell.
class MemberTensor : public Tensor {
 public:
  MemberTensor() noexcept : MemberTensor(Tensor()) {}
  explicit MemberTensor(Tensor value) noexcept;
  MemberTensor(const MemberTensor& other) noexcept : MemberTensor(Tensor(other)) {}
  MemberTensor(MemberTensor&& other) noexcept : MemberTensor(Tensor(std::move(other))) {}
  MemberTensor& operator=(const MemberTensor&) = default;
  MemberTensor& operator=(MemberTensor&&) noexcept = default;
  ~MemberTensor();
};

/// A virtual base is laid out after every member of the most derived class. So this one tells a
/// module how far it reaches, whatever its type.
struct ModuleEnd {
  /// An empty base could be placed anywhere.
  void* module_end_ = nullptr;
};

/// What nn::left_out() gives.
template <typename T>
struct LeftOut {
  /// The member that is meant.
  const T& member;
};

}  // namespace weft::detail

/// Modules and layers.
namespace weft::nn {

/// A tensor that its module learns. Copies of the handle are the same parameter, so assigning one
/// to another ties them.
class Parameter : public detail::MemberTensor {
 public:
  /// No parameter, such as the bias of a layer that has none. Its module does not list it.
  Parameter() = default;
  /// A new leaf with the elements of `value`.
  explicit Parameter(const Tensor& value, bool requires_grad = true);
};

/// For Buffer.
struct BufferOptions {
  /// Whether it is in its module's state_dict(), and so is saved and loaded.
  bool persistent = true;
};

/// A tensor that its module saves and moves but does not learn, such as a running mean.
class Buffer : public detail::MemberTensor {
 public:
  /// No buffer. Its module does not list it.
  Buffer() = default;
  /// It is `value` itself, unless a ConstructionGuard converts that.
  Buffer(Tensor value, const BufferOptions& options = {});

  /// Takes another tensor, and stays persistent or not.
  template <std::derived_from<Tensor> T>
    requires(!std::derived_from<T, Buffer>)
  Buffer& operator=(const T& value) {
    *this = Buffer(value, {.persistent = persistent_});
    return *this;
  }

  /// Whether it is in its module's state_dict().
  bool is_persistent() const { return persistent_; }

 private:
  bool persistent_ = true;
};

/// For ConstructionGuard.
struct ConstructionOptions {
  /// The type of floating-point parameters and persistent buffers. Other buffers, such as rotary
  /// frequencies, keep the dtype that they were computed in.
  std::optional<DType> dtype = std::nullopt;
  /// Where parameters and buffers are.
  std::optional<Device> device = std::nullopt;
  /// If false, parameters have no memory and no value until they are loaded, and using one before
  /// that throws. While the guard lives, random draws and empty() give such tensors too, as do ops
  /// on them, and changes in place to them are skipped. Writing a whole parameter also gives it a
  /// value. zeros() and ones() are still computed, and are freed when a parameter is made from
  /// them.
  bool initialize = true;
};

/// Says how the calling thread makes parameters and buffers, until it goes out of scope. An inner
/// guard replaces all the options of an outer one.
///
///     const nn::ConstructionGuard guard({.dtype = DType::BFloat16, .initialize = false});
///     Net net;
///     io::load_module(net, "model.safetensors");
class ConstructionGuard {
 public:
  [[nodiscard]] explicit ConstructionGuard(const ConstructionOptions& options);
  ~ConstructionGuard();
  ConstructionGuard(const ConstructionGuard&) = delete;
  ConstructionGuard& operator=(const ConstructionGuard&) = delete;

 private:
  ConstructionOptions previous_;
};

/// In WEFT_MEMBERS, marks a member that its module must not train, save, move or switch to another
/// mode, such as a fixed teacher: `WEFT_MEMBERS(student, nn::left_out(teacher))`.
template <typename T>
detail::LeftOut<T> left_out(const T& member) {
  return {member};
}

class Module;

/// Is shown a module's direct members, each with its name.
class MemberVisitor {
 public:
  /// Is called once for each member, in order. A parameter or a buffer may be undefined.
  virtual void visit(std::string_view name, const Parameter& parameter) = 0;
  virtual void visit(std::string_view name, const Buffer& buffer) = 0;
  virtual void visit(std::string_view name, const Module& child) = 0;

  /// Says that whatever `member` holds and visit() is not shown is left out on purpose.
  template <typename T>
  void leave_out(const T& member) {
    account_for(std::addressof(member), sizeof(T));
  }

 protected:
  ~MemberVisitor() = default;

 private:
  virtual void account_for(const void* /*member*/, std::size_t /*bytes*/) {}
};

/// Tensors with their full names, in order.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
/// Modules likewise. The pointers last until a module is moved or replaced.
template <typename M>
using NamedModules = std::vector<std::pair<std::string, M*>>;

/// For Module::load_state_dict().
struct LoadStateOptions {
  /// Whether a missing or an unexpected name is an error. A wrong shape always is.
  bool strict = true;
};

/// The names that load_state_dict() could not pair.
struct IncompatibleKeys {
  /// The module has them, and the state does not.
  std::vector<std::string> missing_keys;
  /// The state has them, and the module does not.
  std::vector<std::string> unexpected_keys;
};

/// The base of every layer and model. A module can be moved but not copied. It has no fixed
/// signature: give it a const `operator()`.
///
///     struct Net : nn::Module {
///       nn::Linear hidden{8, 16};
///       nn::Parameter gain{ones({16})};
///       WEFT_MEMBERS(hidden, gain)
///       Tensor operator()(const Tensor& x) const { return relu(hidden(x)) * gain; }
///     };
///
/// Each method that goes through the members throws if a layer, a parameter or a buffer among them
/// is neither listed nor marked with left_out(). That check sees what is stored in the module
/// itself, including in an optional, an array or a struct, and a vector of layers that the module
/// has made. It accepts a member whose tensors are all tied to listed ones. It cannot see behind a
/// pointer or into a map.
class Module : private virtual detail::ModuleEnd {
 public:
  Module() noexcept;
  Module(Module&& other) noexcept;
  Module& operator=(Module&&) noexcept = default;
  virtual ~Module();

  /// @name Tensors
  /// In PyTorch's order: a module's own, then each child's. A tied tensor is listed once.
  /// @{
  std::vector<Tensor> parameters() const;
  NamedTensors named_parameters() const;
  std::vector<Tensor> buffers() const;
  NamedTensors named_buffers() const;
  /// @}

  /// @name Modules
  /// In PyTorch's order, and a shared one once. `dynamic_cast` tells their types.
  /// @{

  /// This one, whose name is empty, and all below it.
  std::vector<Module*> modules();
  std::vector<const Module*> modules() const;
  NamedModules<Module> named_modules();
  NamedModules<const Module> named_modules() const;
  /// Those directly below it.
  std::vector<Module*> children();
  std::vector<const Module*> children() const;
  NamedModules<Module> named_children();
  NamedModules<const Module> named_children() const;
  /// Applies `function` to each child in this way, and then calls it with this module.
  void apply(const std::function<void(Module&)>& function);
  /// @}

  /// Every parameter and persistent buffer under each of its names. The tensors are detached but
  /// not copied, so they follow later updates.
  StateDict state_dict() const;
  /// state_dict(), with the values of this moment. Other threads may read it while this one goes on
  /// training, once the `jit` call that it was taken in, if any, has returned.
  StateDict snapshot() const;
  /// Copies `state` into this module's tensors, which keep their dtypes and devices. If any name or
  /// shape does not fit, the error says which, and nothing changes.
  ///
  /// A missing `num_batches_tracked` is never an error, and a tied tensor needs only one of its
  /// names. Without `strict`, it returns the unpaired names, and warns if no name was paired. A
  /// parameter that has no value yet takes over the given tensor's memory, if the dtype, device and
  /// layout agree.
  IncompatibleKeys load_state_dict(const StateDict& state, const LoadStateOptions& options = {});

  /// @name Moving and converting
  /// In place, gradients too, so optimizers and tied weights stay attached. `dtype` is a
  /// floating-point type, and applies to floating-point tensors only.
  /// @{
  void to(Device device);
  void to(DType dtype);
  void to(Device device, DType dtype);
  /// @}

  /// Whether dropout and batch norm behave as in training. True at first.
  bool is_training() const { return training_; }
  /// Sets that, for the children too.
  void train(bool training = true);
  /// Ends training mode, for the children too.
  void eval() { train(false); }

  /// Drops the parameters' gradients.
  void zero_grad();
  /// Freezes or thaws every parameter.
  void requires_grad_(bool requires_grad = true);

  /// What WEFT_MEMBERS defines. Write it yourself for names that are not those of C++ members.
  virtual void visit_members(MemberVisitor& /*visitor*/) const {}

 private:
  // Members are visited as const, whoever asks.
  mutable bool training_ = true;

  friend void copy_module(Module& target, const Module& source);
};

/// Makes `target`, which was constructed as `source` was, a copy of it: every parameter and buffer
/// with its dtype and device, what is frozen, and the training modes. Gradients and hooks are not
/// copied.
void copy_module(Module& target, const Module& source);

/// Prints the type of a module, its tensors' shapes, and its children likewise.
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace weft::nn

namespace weft::detail {

template <typename T>
inline constexpr bool kIsSequence = false;
template <typename T>
inline constexpr bool kIsSequence<std::vector<T>> = true;
template <typename T, std::size_t N>
inline constexpr bool kIsSequence<std::array<T, N>> = true;

template <typename T>
inline constexpr bool kMayBeEmpty = false;
template <typename T>
inline constexpr bool kMayBeEmpty<std::optional<T>> = true;
template <typename T>
inline constexpr bool kMayBeEmpty<std::unique_ptr<T>> = true;
template <typename T>
inline constexpr bool kMayBeEmpty<std::shared_ptr<T>> = true;

template <typename T>
void visit_member(nn::MemberVisitor& visitor, std::string_view name, const T& member) {
  if constexpr (kIsSequence<T>) {
    for (std::size_t i = 0; i < member.size(); ++i) {
      detail::visit_member(visitor, std::string(name) + '.' + std::to_string(i), member[i]);
    }
  } else if constexpr (kMayBeEmpty<T>) {
    if (member) detail::visit_member(visitor, name, *member);
  } else if constexpr (requires { visitor.visit(name, member); } && !std::same_as<T, Tensor>) {
    visitor.visit(name, member);
  } else {
    static_assert(
        sizeof(T) == 0,
        "WEFT_MEMBERS takes modules, nn::Parameter and nn::Buffer, and vectors, arrays, "
        "optionals and smart pointers of them. Declare a Tensor as a Parameter or a Buffer.");
  }
}

template <typename T>
void visit_listed(nn::MemberVisitor& visitor, std::string_view name, const T& member) {
  detail::visit_member(visitor, name, member);
  visitor.leave_out(member);  // It holds nothing more.
}

template <typename T>
void visit_listed(nn::MemberVisitor& visitor, std::string_view /*name*/, const LeftOut<T>& marked) {
  visitor.leave_out(marked.member);
}

/// Removes the first name from "a, b, c" and returns it.
std::string_view take_name(std::string_view& names);

template <typename... Members>
void visit_each(nn::MemberVisitor& visitor, std::string_view names, const Members&... members) {
  (detail::visit_listed(visitor, take_name(names), members), ...);
}

}  // namespace weft::detail
#pragma GCC visibility pop

/// Lists a module's parameters, buffers and children, under their C++ names. It also takes vectors
/// and arrays ("name.0", "name.1"), optionals and smart pointers of them, and nn::left_out() of any
/// member. Put it in the public section.
#define WEFT_MEMBERS(...) WEFT_MEMBERS_WITH_BASE(::weft::nn::Module, __VA_ARGS__)

/// The same for a module that extends `Base`, whose members come first.
#define WEFT_MEMBERS_WITH_BASE(Base, ...)                                      \
  void visit_members(::weft::nn::MemberVisitor& weft_visitor) const override { \
    Base::visit_members(weft_visitor);                                         \
    ::weft::detail::visit_each(weft_visitor, #__VA_ARGS__, __VA_ARGS__);       \
  }
