/// @file
/// Running a function as one compiled program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace weft {

/// For jit().
struct JitOptions {
  /// Reading a pending value in the body throws, rather than splitting the program. A break that an
  /// op needs because it may fail is still allowed.
  bool error_on_break = false;
  /// A call that would compile one more program than this throws instead.
  std::optional<std::int64_t> max_compiles = std::nullopt;
  /// How many programs the function keeps. The least recently used goes first.
  std::int64_t max_programs = 64;
};

/// What a jitted function has done.
struct JitStats {
  /// Calls so far, apart from those that joined another jitted function's trace.
  std::int64_t calls = 0;
  /// Programs compiled so far.
  std::int64_t programs = 0;
  /// Launches in the last call, library calls included.
  std::int64_t kernels = 0;
  /// Breaks in the last call.
  std::int64_t breaks = 0;
  /// What the last call's launches read and wrote.
  std::size_t bytes_moved = 0;
  /// The most memory that a program of the last call needed, beside its inputs.
  std::size_t peak_bytes = 0;
  /// Launches in the last backward pass that ran outside `jit` through this function's results.
  std::int64_t backward_kernels = 0;
};

namespace detail {

struct JitAccess;
struct JitState;

}  // namespace detail

/// The part of a jitted function that does not depend on its type. Copies share it.
class JitBase {
 public:
  /// Its counts so far, and those of the last call.
  JitStats stats() const;
  /// The last call in words: its kernels and what each fused, bytes moved, peak memory, refused
  /// fusions and breaks, and why the function last compiled.
  std::string explain() const;
  /// Writes the last call's programs, and those of the last backward pass that ran outside `jit`,
  /// as text for `weft compile` and `weft graph`. It has shapes, but no tensor's elements.
  void save_ir(const std::filesystem::path& path) const;
  /// From now on, a call that needs a new program throws and says what changed.
  void freeze() const;

 protected:
  // No moves, so that there is always a state.
  JitBase(const JitBase&) = default;
  JitBase& operator=(const JitBase&) = default;
  ~JitBase() = default;

 private:
  friend struct detail::JitAccess;
  template <typename F>
  friend class Jitted;

  JitBase(const JitOptions& options, std::source_location at);
  void trace(const std::function<void()>& body) const;

  std::shared_ptr<detail::JitState> state_;
};

/// What jit() returns. It may be called from many threads at once if `F` may.
template <typename F>
class Jitted : public JitBase {
 public:
  Jitted(F function, const JitOptions& options, std::source_location at)
      : JitBase(options, at), function_(std::move(function)) {}

  template <typename... Args>
  std::invoke_result_t<F&, Args...> operator()(Args&&... args) const {
    using Result = std::invoke_result_t<F&, Args...>;
    auto call = [&]() -> Result { return std::invoke(function_, std::forward<Args>(args)...); };
    if constexpr (std::is_void_v<Result>) {
      trace([&] { call(); });
    } else if constexpr (std::is_reference_v<Result>) {
      std::remove_reference_t<Result>* result = nullptr;
      trace([&] {
        Result reference = call();
        result = std::addressof(reference);
      });
      return static_cast<Result>(*result);
    } else {
      std::optional<Result> result;
      trace([&] { result.emplace(call()); });
      return std::move(*result);
    }
  }

 private:
  mutable F function_;
};

/// A function that does what `function` does, faster. The C++ body runs on every call, but its ops
/// are only recorded; they then run as one fused program, compiled the first time that it is seen.
///
/// `function` is copied or moved, as by `std::function`. One that cannot be copied, such as a
/// module, is referred to when it is an lvalue, and must outlive the result.
template <typename F>
auto jit(F&& function, const JitOptions& options = {},
         std::source_location at = std::source_location::current()) {
  using Plain = std::decay_t<F>;
  if constexpr (std::is_lvalue_reference_v<F> && !std::is_copy_constructible_v<Plain>) {
    return jit(std::ref(function), options, at);
  } else {
    return Jitted<Plain>(std::forward<F>(function), options, at);
  }
}

/// The same for a member function of `*object`, which must outlive the result.
template <typename Member, typename Object>
  requires std::is_member_function_pointer_v<Member>
auto jit(Member member, Object* object, const JitOptions& options = {},
         std::source_location at = std::source_location::current()) {
  return jit(std::bind_front(member, object), options, at);
}

}  // namespace weft
#pragma GCC visibility pop
