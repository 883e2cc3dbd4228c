#include "jit/plan/stored_plan.h"

#include <bit>
#include <boost/pfr/core.hpp>
#include <concepts>
#include <map>
#include <utility>

#include "kernels/collective_call.h"
#include "runtime/base/check.h"

namespace weft::compiler {
namespace {

using Call = std::shared_ptr<const kernels::LibraryCall>;

// What a library call is stored as.
struct Request {
  std::variant<kernels::ConvolutionProblem, kernels::MatmulProblem, dist::Collective> problem;
  bool tune = false;

  Call plan(Backend& backend) const {
    if (const auto* collective = std::get_if<dist::Collective>(&problem)) {
      return std::make_shared<kernels::CollectiveCall>(*collective);
    }
    const auto* matmul = std::get_if<kernels::MatmulProblem>(&problem);
    return matmul != nullptr ? backend.plan_matmul(*matmul, tune)
                             : backend.plan_convolution(std::get<0>(problem), tune);
  }
};

// Passes everything on, and notes which request gave each call.
class NotingBackend final : public Backend {
 public:
  explicit NotingBackend(Backend& real) : real_(real) {}

  Target target() const override { return real_.target(); }
  Call plan_convolution(const kernels::ConvolutionProblem& problem, bool tune) override {
    return note({problem, tune});
  }
  Call plan_matmul(const kernels::MatmulProblem& problem, bool tune) override {
    return note({problem, tune});
  }
  std::unique_ptr<Runner> load(Plan plan) override { return real_.load(std::move(plan)); }
  std::int64_t kernels_compiled() const override { return real_.kernels_compiled(); }

  Request request_for(const Call& call) const {
    const dist::Collective* collective = kernels::collective_of(call.get());
    return collective != nullptr ? Request{*collective} : requests_.at(call);
  }

 private:
  Call note(const Request& request) {
    return requests_.try_emplace(request.plan(real_), request).first->first;
  }

  Backend& real_;
  std::map<Call, Request> requests_;
};

template <typename T>
concept Integer = std::integral<T> || std::is_enum_v<T>;

template <typename T>
concept List = requires(T list) { list.push_back(*list.begin()); };

template <typename T>
concept Struct = std::is_aggregate_v<T>;

// Structs go field by field, by reflection, so none can be forgotten.
class Writer {
 public:
  explicit Writer(const NotingBackend& backend) : backend_(backend) {}

  std::string take() && { return std::move(bytes_); }

  // Seven bits to a byte.
  void write(Integer auto value) {
    auto word = static_cast<std::uint64_t>(value);
    for (; word >= 0x80; word >>= 7) bytes_ += static_cast<char>(word | 0x80);
    bytes_ += static_cast<char>(word);
  }
  void write(double value) { write(std::bit_cast<std::uint64_t>(value)); }
  void write(const List auto& list) {
    write(list.size());
    for (const auto& item : list) write(item);
  }
  template <typename T>
  void write(const std::optional<T>& maybe) {
    write(maybe.has_value());
    if (maybe) write(*maybe);
  }
  template <typename... Ts>
  void write(const std::variant<Ts...>& choice) {
    write(choice.index());
    std::visit([this](const auto& chosen) { write(chosen); }, choice);
  }
  void write(const Struct auto& value) {
    boost::pfr::for_each_field(value, [this](const auto& field) { write(field); });
  }
  void write(const Call& call) {
    write(backend_.request_for(call));
    write(call->name());
    write(call->workspace_bytes());
  }

 private:
  const NotingBackend& backend_;
  std::string bytes_;
};

class Reader {
 public:
  Reader(std::string_view bytes, Backend& backend) : bytes_(bytes), backend_(backend) {}

  template <typename T>
  T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  static void require(bool condition) {
    if (!condition) fail("its plan is malformed");
  }

  template <Integer T>
  void read(T& value) {
    std::uint64_t word = 0;
    bool more = true;
    for (int shift = 0; more; shift += 7) {
      require(!bytes_.empty() && shift < 64);
      const auto byte = static_cast<std::uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      word |= std::uint64_t{byte & 0x7FU} << shift;
      more = byte >= 0x80;
    }
    value = static_cast<T>(word);
  }
  void read(double& value) { value = std::bit_cast<double>(next<std::uint64_t>()); }
  template <List T>
  void read(T& list) {
    const auto size = next<std::size_t>();
    require(size <= bytes_.size());
    list = {};
    if constexpr (requires { list.reserve(size); }) list.reserve(size);
    for (std::size_t i = 0; i < size; ++i) list.push_back(next<typename T::value_type>());
  }
  template <typename T>
  void read(std::optional<T>& maybe) {
    maybe = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }
  template <typename... Ts>
  void read(std::variant<Ts...>& choice) {
    const auto index = next<std::size_t>();
    std::size_t position = 0;
    require(((position++ == index && (choice = next<Ts>(), true)) || ...));
  }
  void read(Struct auto& value) {
    boost::pfr::for_each_field(value, [this](auto& field) { read(field); });
  }
  void read(Call& call) {
    call = next<Request>().plan(backend_);
    const auto name = next<std::string>();
    if (!call || call->name() != name || call->workspace_bytes() != next<std::size_t>()) {
      fail("it was planned for {}, which is no longer the choice", name);
    }
  }

  std::string_view bytes_;
  Backend& backend_;
};

}  // namespace

StoredPlan plan_for_storing(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend) {
  NotingBackend noting(backend);
  PlannedProgram program = plan_program(graph, signature, noting);
  Writer writer(noting);
  writer.write(program);
  return {std::move(program), std::move(writer).take()};
}

PlannedProgram restore_plan(std::string_view bytes, Backend& backend) {
  return Reader(bytes, backend).next<PlannedProgram>();
}

}  // namespace weft::compiler
