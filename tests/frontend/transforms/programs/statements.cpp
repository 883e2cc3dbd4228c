#include "tests/frontend/transforms/programs/statements.h"

#include <weft/weft.h>

#include <algorithm>
#include <utility>

#include "runtime/base/check.h"
#include "tests/frontend/transforms/programs/failures.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using model::Array;
using model::Index;
using model::Machine;
using model::Unfit;
using Local = Machine::Local;

// Few, so that programs share their eager kernels.
const Shape kShapes[] = {{}, {3}, {3}, {6}, {1, 3}, {2, 3}, {2, 3}, {3, 2}, {3, 3}, {2, 2, 3}};

Local product(double x, double y) { return {x * y, y, x}; }
Local rectified(double x, double /*unused*/) { return x > 0 ? Local{x, 1} : Local{0}; }
Local identity(double x, double /*unused*/) { return {x, 1}; }

std::string to_text(const std::vector<double>& values) {
  std::string text;
  for (const double value : values) text += format_text("{}{}", text.empty() ? "" : ", ", value);
  return "{" + text + "}";
}

void require(bool fits) {
  if (!fits) throw Unfit{};
}

void compare(const std::string& name, const Tensor& tensor, const Shape& shape,
             const std::vector<double>& expected, bool requires_grad) {
  const std::vector<double> values = tensor.to_vector<double>();
  if (tensor.shape() != shape || values != expected) {
    fail("{} is {} {}, but should be {} {}", name, tensor.shape(), to_text(values), shape,
         to_text(expected));
  }
  if (tensor.requires_grad() != requires_grad) {
    fail("{}.requires_grad() should be {}", name, requires_grad);
  }
}

class Translator {
 public:
  Translator(ModelState& state, const Statement& statement, int call)
      : state_(state),
        machine_(state.machine),
        statement_(statement),
        a_name_(name_of(statement.a)),
        b_name_(name_of(statement.b)),
        options_{.dtype = state.dtype},
        fixed_(statement.seed),
        varying_(statement.seed + 1 + call),
        k_(static_cast<double>(varying_.between(-3, 3))) {}

  Step translate() {
    if (statement_.kind < Kind::Alias) return creation();
    if (statement_.kind < Kind::Clone) return view();
    if (statement_.kind < Kind::CopyInPlace) return computation();
    if (statement_.kind < Kind::Backward) return change();
    return statement_.kind < Kind::Mismatch ? effect() : failure();
  }

 private:
  using Expression = std::function<Tensor(const Tensor&, const Tensor&)>;

  const Array& operand(Slot slot) const {
    require(state_.slots[slot].defined());
    return state_.slots[slot];
  }
  const Array& a() const { return operand(statement_.a); }
  const Array& b() const { return operand(statement_.b); }
  std::int64_t some_dim() {
    require(a().rank() > 0);
    return fixed_.between(0, a().rank() - 1);
  }
  Array number() const { return Machine::constant({}, {k_}); }

  Step assign(Array value, const std::string& text, Expression expression) {
    state_.slots[statement_.target] = std::move(value);
    return {name_of(statement_.target) + " = " + text,
            [s = statement_, expression = std::move(expression)](Variables& variables) {
              variables[s.target] = expression(variables[s.a], variables[s.b]);
            }};
  }

  Step act(std::string text, std::function<void(const Tensor&, const Tensor&)> action) const {
    return {std::move(text), [s = statement_, action = std::move(action)](Variables& variables) {
              action(variables[s.a], variables[s.b]);
            }};
  }

  Step write(const Array& value, const std::string& method, Expression expression) {
    Step step = act(a_name_ + "." + method, std::move(expression));
    try {
      machine_.write(a(), value);
      return step;
    } catch (const model::Refused&) {
      return {"EXPECT_ANY_THROW(" + step.text + ")", [step](Variables& variables) {
                try {
                  step.run(variables);
                } catch (const InternalError&) {
                  throw;
                } catch (const Error&) {
                  return;
                }
                fail("{} was not refused", step.text);
              }};
    }
  }

  Step creation() {
    const Shape shape = fixed_.pick(kShapes);
    std::vector<double> values(shape.numel(), k_);
    if (statement_.kind == Kind::Full) {
      return assign(Machine::constant(shape, values), format_text("full({}, {})", shape, k_),
                    [shape, k = k_, o = options_](auto&...) { return full(shape, k, o); });
    }
    if (statement_.kind == Kind::Draw) {
      const auto draw = [shape, o = options_](auto&...) { return randint(-3, 4, shape, o); };
      return assign(Machine::constant(shape, draw().to_vector<double>()),
                    format_text("randint(-3, 4, {})", shape), draw);
    }
    for (double& value : values) value = static_cast<double>(varying_.between(-3, 3));
    const bool parameter = statement_.kind == Kind::Parameter;
    const TensorOptions options{.dtype = state_.dtype, .requires_grad = parameter};
    return assign(
        parameter ? machine_.parameter(shape, values) : Machine::constant(shape, values),
        format_text("tensor({}, {}){}", to_text(values), shape,
                    parameter ? ".requires_grad_()" : ""),
        [=](auto&...) { return from_host(values.data(), shape, DType::Float64, options); });
  }

  Step view() {
    Shape shape = a().shape;
    switch (statement_.kind) {
      case Kind::Alias: return assign(a(), a_name_, [](auto& x, auto&) { return x; });
      case Kind::Detach:
        return assign(Machine::detach(a()), a_name_ + ".detach()",
                      [](auto& x, auto&) { return x.detach(); });
      case Kind::Transpose: {
        const std::int64_t dim = some_dim();
        std::swap(shape[0], shape[dim]);
        return assign(machine_.view(a(), shape, [&](Index& i) { std::swap(i[0], i[dim]); }),
                      format_text("{}.transpose(0, {})", a_name_, dim),
                      [=](auto& x, auto&) { return x.transpose(0, dim); });
      }
      case Kind::Permute:
        require(a().rank() == 3);
        return assign(machine_.view(a(), {shape[1], shape[2], shape[0]},
                                    [](Index& i) { i = {i[2], i[0], i[1]}; }),
                      a_name_ + ".permute({1, 2, 0})",
                      [](auto& x, auto&) { return x.permute({1, 2, 0}); });
      case Kind::Slice: return slice();
      case Kind::Select: return select();
      case Kind::Reshape:
        shape = fixed_.chance(0.3) ? Shape{shape.numel()} : fixed_.pick(kShapes);
        return assign(machine_.reshape(a(), shape), format_text("{}.reshape({})", a_name_, shape),
                      [=](auto& x, auto&) { return x.reshape(shape); });
      default:
        shape = fixed_.pick(kShapes);
        return assign(machine_.expand(a(), shape), format_text("{}.expand({})", a_name_, shape),
                      [=](auto& x, auto&) { return x.expand(shape); });
    }
  }

  Step slice() {
    Shape shape = a().shape;
    const std::int64_t dim = some_dim();
    const std::int64_t step = fixed_.one_of({1, 1, 2});
    const std::int64_t length = fixed_.chance(0.03) ? 0 : fixed_.between(1, 3);
    const std::int64_t span = length == 0 ? 0 : (length - 1) * step + 1;
    require(span <= shape[dim]);
    const std::int64_t start = varying_.between(0, shape[dim] - span);
    shape[dim] = length;
    return assign(machine_.view(a(), shape, [&](Index& i) { i[dim] = start + i[dim] * step; }),
                  format_text("{}.slice({}, {}, {}, {})", a_name_, dim, start, start + span, step),
                  [=](auto& x, auto&) { return x.slice(dim, start, start + span, step); });
  }

  Step select() {
    const std::int64_t dim = some_dim();
    Index sizes = a().shape.to_vector();
    require(sizes[dim] > 0);
    const std::int64_t index = varying_.between(0, sizes[dim] - 1);
    sizes.erase(sizes.begin() + dim);
    return assign(machine_.view(a(), sizes, [&](Index& i) { i.insert(i.begin() + dim, index); }),
                  format_text("{}.select({}, {})", a_name_, dim, index),
                  [=](auto& x, auto&) { return x.select(dim, index); });
  }

  Step computation() {
    switch (statement_.kind) {
      case Kind::Clone:
        return assign(machine_.map(a(), a(), identity), a_name_ + ".clone()",
                      [](auto& x, auto&) { return x.clone(); });
      case Kind::Add:
        return assign(machine_.map(a(), b(), [](double x, double y) { return Local{x + y, 1, 1}; }),
                      a_name_ + " + " + b_name_, [](auto& x, auto& y) { return x + y; });
      case Kind::Mul:
        return assign(machine_.map(a(), b(), product), a_name_ + " * " + b_name_,
                      [](auto& x, auto& y) { return x * y; });
      case Kind::Scale:
        return assign(machine_.map(a(), number(), product), format_text("{} * {}", a_name_, k_),
                      [k = k_](auto& x, auto&) { return x * k; });
      case Kind::Relu:
        return assign(machine_.map(a(), a(), rectified), a_name_ + ".relu()",
                      [](auto& x, auto&) { return x.relu(); });
      case Kind::Where: {
        const auto larger = [](double x, double y) { return x > y ? Local{x, 1} : Local{y, 0, 1}; };
        return assign(machine_.map(a(), b(), larger),
                      format_text("where({0} > {1}, {0}, {1})", a_name_, b_name_),
                      [](auto& x, auto& y) { return where(x > y, x, y); });
      }
      case Kind::Sum: {
        const std::int64_t dim = some_dim();
        return assign(machine_.sum(a(), dim),
                      format_text("{}.sum({{{}}}, {{.keepdim = true}})", a_name_, dim),
                      [=](auto& x, auto&) { return x.sum({dim}, {.keepdim = true}); });
      }
      case Kind::Matmul: return matmul();
      case Kind::Lookup: return lookup();
      case Kind::Checkpoint: {
        const Array inner = machine_.map(a(), b(), product);
        const auto function = [](const Tensor& x, const Tensor& y) { return (x * y).relu(); };
        return assign(machine_.map(inner, inner, rectified),
                      format_text("checkpoint(relu_of_product, {}, {})", a_name_, b_name_),
                      [=](auto& x, auto& y) { return checkpoint(function, x, y); });
      }
      default: {
        const Array gradient = Machine::gradient(a());
        return assign(
            machine_.map(gradient, gradient, identity), a_name_ + ".grad().clone() or zeros",
            [](auto& x, auto&) { return x.grad().defined() ? x.grad().clone() : zeros_like(x); });
      }
    }
  }

  Step matmul() {
    require(a().rank() == 2 && b().rank() == 2 && a().shape[1] == b().shape[0]);
    const Array rows = machine_.reshape(a(), {a().shape[0], a().shape[1], 1});
    const Array sums = machine_.sum(machine_.map(rows, b(), product), 1);
    const Array value = machine_.reshape(sums, {a().shape[0], b().shape[1]});
    return assign(machine_.map(value, value, identity),
                  format_text("{}.matmul({})", a_name_, b_name_),
                  [](auto& x, auto& y) { return x.matmul(y); });
  }

  // One of the first dimension's positions, or in some calls one beyond them.
  SomeIndex some_index() {
    require(a().rank() > 0 && a().shape[0] > 0);
    const std::int64_t good = varying_.between(0, a().shape[0] - 1);
    const std::int64_t value = varying_.chance(0.3) ? varying_.between(100, 999) : good;
    return {good, value, static_cast<IndexSource>(fixed_.between(0, kIndexSources - 1))};
  }

  // The step that `make` gives, which fails with `error`, and so changes nothing in the model.
  Step failing(const std::string& error, const std::function<Step(bool takes_effect)>& make) const {
    Step step = make(state_.overlooks_failures && !statement_.caught);
    step.error = error;
    return statement_.caught ? with_handler(std::move(step)) : step;
  }

  Step with_index(const SomeIndex& index,
                  const std::function<Step(bool takes_effect)>& make) const {
    if (index.value == index.good) {
      return statement_.caught ? with_handler(make(true)) : make(true);
    }
    return failing(format_text("the index {} is out of range", index.value), make);
  }

  Step lookup() {
    const SomeIndex index = some_index();
    Shape shape = a().shape;
    shape[0] = 1;
    const Array row = machine_.view(a(), shape, [&](Index& i) { i[0] = index.good; });
    return with_index(index, [&](bool takes_effect) {
      return assign(
          takes_effect ? machine_.map(row, row, identity) : state_.slots[statement_.target],
          format_text("{}.index_select(0, {})", a_name_, index.text(a_name_)),
          [=](auto& x, auto&) { return x.index_select(0, index.tensor(x)); });
    });
  }

  Step add_at() {
    const SomeIndex index = some_index();
    Shape shape = a().shape;
    shape[0] = 1;
    std::vector<double> addends(a().offsets.size());
    std::fill_n(addends.begin() + index.good * shape.numel(), shape.numel(), k_);
    const Array sum = machine_.map(a(), Machine::constant(a().shape, addends),
                                   [](double x, double y) { return Local{x + y, 1, 1}; });
    require(machine_.may_write(a(), sum));
    return with_index(index, [&](bool takes_effect) {
      if (takes_effect) machine_.write(a(), sum);
      return act(format_text("{}.index_add_(0, {}, {})", a_name_, index.text(a_name_), k_),
                 [index, shape, k = k_, o = options_](auto& x, auto&) {
                   x.index_add_(0, index.tensor(x), full(shape, k, o));
                 });
    });
  }

  Step failure() {
    require(varying_.chance(0.4));
    if (statement_.kind == Kind::Refuse) {
      return fixed_.chance(0.5) && !statement_.caught ? refused_compile()
                                                      : failed_compile(statement_.caught);
    }
    Step step = statement_.kind == Kind::Mismatch ? shape_error() : lack_of_memory();
    return statement_.caught ? with_handler(std::move(step)) : step;
  }

  Step change() {
    const double k = k_;
    const auto scaled_sum = [k](double x, double y) { return Local{x + k * y, 1, k}; };
    switch (statement_.kind) {
      case Kind::CopyInPlace: {
        const Array source = machine_.expand(b(), a().shape);
        return write(machine_.map(source, source, identity), "copy_(" + b_name_ + ")",
                     [](auto& x, auto& y) { return x.copy_(y); });
      }
      case Kind::AddInPlace:
        return write(machine_.map(a(), b(), scaled_sum),
                     format_text("add_({}, {{.alpha = {}}})", b_name_, k),
                     [k](auto& x, auto& y) { return x.add_(y, {.alpha = k}); });
      case Kind::MulInPlace:
        return write(machine_.map(a(), b(), product), "mul_(" + b_name_ + ")",
                     [](auto& x, auto& y) { return x.mul_(y); });
      case Kind::ScaleInPlace:
        return write(machine_.map(a(), number(), product), format_text("mul_({})", k),
                     [k](auto& x, auto&) { return x.mul_(k); });
      case Kind::FillInPlace:
        return write(Machine::constant(a().shape, std::vector(a().offsets.size(), k)),
                     format_text("fill_({})", k), [k](auto& x, auto&) { return x.fill_(k); });
      case Kind::ReluInPlace:
        return write(machine_.map(a(), a(), rectified), "relu_()",
                     [](auto& x, auto&) { return x.relu_(); });
      case Kind::AddAtInPlace: return add_at();
      case Kind::Descend:
        require(statement_.no_grad);
        return write(machine_.map(a(), Machine::gradient(a()), scaled_sum),
                     format_text("add_({}.grad(), {{.alpha = {}}}) if it has one", a_name_, k),
                     [k](auto& x, auto&) {
                       return x.grad().defined() ? x.add_(x.grad(), {.alpha = k}) : x;
                     });
      default:
        require(a().is_parameter());
        for (const auto& [offset, node] : a().history->nodes) node->gradient = 0;
        return act(a_name_ + ".set_grad({})", [](auto& x, auto&) { x.set_grad({}); });
    }
  }

  Step effect() {
    switch (statement_.kind) {
      case Kind::Backward: {
        require(!statement_.no_grad);
        const bool retain = fixed_.chance(0.4);
        machine_.backward(a(), retain);
        return act(format_text("{}.sum().backward({{.retain_graph = {}}})", a_name_, retain),
                   [=](auto& x, auto&) { x.sum().backward({.retain_graph = retain}); });
      }
      case Kind::Read:
        return act(format_text("{}.to_vector()", a_name_),
                   [name = a_name_, shape = a().shape, values = a().values(),
                    requires_grad = a().history->requires_grad](auto& x, auto&) {
                     compare(name, x, shape, values, requires_grad);
                   });
      case Kind::ReadGradient:
        return {a_name_ + ".grad().to_vector()",
                [slot = statement_.a, expected = Machine::gradient(a())](Variables& variables) {
                  const Tensor gradient = variables[slot].grad();
                  variables.had_gradient.push_back(gradient.defined());
                  compare(name_of(slot) + ".grad()",
                          gradient.defined() ? gradient : zeros(expected.shape), expected.shape,
                          expected.values(), false);
                }};
      case Kind::Seed:
        manual_seed(statement_.seed);
        return act(format_text("manual_seed({})", statement_.seed),
                   [seed = statement_.seed](auto&...) { manual_seed(seed); });
      default:
        require(k_ > 0);
        return {
            .text = "throw", .run = [](Variables&) { throw Interruption{}; }, .interrupts = true};
    }
  }

  ModelState& state_;
  Machine& machine_;
  const Statement& statement_;
  std::string a_name_;
  std::string b_name_;
  TensorOptions options_;
  Dice fixed_;
  Dice varying_;
  double k_;  // A captured number.
};

}  // namespace

std::string name_of(Slot slot) {
  constexpr std::array<const char*, kSlots> kNames = {"m0",   "m1", "m2", "m3", "x",  "y", "result",
                                                      "kept", "v0", "v1", "v2", "v3", "v4"};
  return kNames[slot];
}

std::optional<Step> take_step(ModelState& state, const Statement& statement, int call) {
  state.machine.grad_enabled = !statement.no_grad;
  Step step;
  try {
    step = Translator(state, statement, call).translate();
  } catch (const Unfit&) {
    return std::nullopt;
  }
  step.nested = statement.nested;
  if (statement.no_grad) {
    step.text = "no_grad: " + step.text;
    step.run = [run = std::move(step.run)](Variables& variables) {
      const NoGradGuard no_grad;
      run(variables);
    };
  }
  return step;
}

}  // namespace weft::test
