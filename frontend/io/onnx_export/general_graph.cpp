#include "frontend/io/onnx_export/general_graph.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <variant>

#include "frontend/io/onnx/tensor_data.h"
#include "frontend/io/onnx_export/size_fitter.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/builder.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::io::exporting {
namespace {

std::vector<std::vector<std::int64_t>> sizes_of_each(const Traces& traces) {
  std::vector<std::vector<std::int64_t>> sizes;
  for (const SizedTrace& trace : traces.all) sizes.push_back(trace.sizes);
  return sizes;
}

bool have_same_elements(const trace::ArrayRef& a, const trace::ArrayRef& b) {
  const auto bytes = [](const trace::ArrayRef& array) {
    return onnx::to_tensor_data(detail::make_tensor({array})).bytes;
  };
  return a == b || (a->type() == b->type() && bytes(a) == bytes(b));
}

class Generalizer {
 public:
  Generalizer(const Traces& traces, std::size_t input_count)
      : traces_(traces),
        first_(traces.all[0].function.graph),
        input_count_(input_count),
        fitter_(sizes_of_each(traces)),
        values_(first_.value_count()) {}

  GeneralGraph run() && {
    add_inputs();
    for (const ir::Node& node : first_.nodes()) add_node(node);
    std::vector<ir::Value> outputs;
    for (const ir::ValueId output : first_.outputs()) outputs.push_back(values_[output]);
    result_.graph = std::move(builder_).finish(outputs);
    return std::move(result_);
  }

 private:
  void add_inputs() {
    std::vector<ir::Type> types;
    for (std::size_t i = 0; i < input_count_; ++i) types.push_back(first_.type(first_.inputs()[i]));
    for (std::size_t i = 0; i < traces_.dynamic.size(); ++i) {
      const std::int64_t sample = traces_.all[0].sizes[i];
      const ir::Size symbol = result_.symbols->add(sample, sample);
      for (const auto [input, dim] : traces_.dynamic[i].places) types[input].shape[dim] = symbol;
      fitter_.note({symbol});
    }
    for (std::size_t i = 0; i < input_count_; ++i)
      values_[first_.inputs()[i]] = builder_.input(types[i]);
  }

  void add_node(const ir::Node& node) {
    op_name_ = ir::base_name(*node.op);
    nearby_ = {};
    for (const ir::ValueId input : node.inputs) {
      if (!values_[input]) continue;
      for (const ir::Size size : values_[input].shape()) nearby_.push_back(size);
    }
    std::vector<ir::Value> operands;
    for (const ir::ValueId input : node.inputs) {
      // These are the generator's state, which no exported op reads.
      const std::string role = node.op->inputs.name_of(operands.size(), node.inputs.size());
      if (!values_[input]) values_[input] = captured(input, role == "seed" || role == "offset");
      operands.push_back(values_[input]);
    }
    ir::Key unused;
    std::vector<std::int64_t> own;
    ir::separate_sizes(*node.op, node.attributes, unused, own);
    std::vector<ir::Size> sizes;
    for (const std::size_t end = slot_ + own.size(); slot_ < end; ++slot_) {
      Series series;
      for (const SizedTrace& trace : traces_.all) series.push_back(trace.slots[slot_]);
      sizes.push_back(fitted(series));
    }
    const std::vector<ir::Value> results =
        builder_.apply(*node.op, operands, ir::with_sizes(*node.op, node.attributes, sizes));
    for (std::size_t i = 0; i < results.size(); ++i) {
      values_[node.outputs[i]] = results[i];
      fitter_.note(results[i].shape());
    }
  }

  template <typename T>
  [[noreturn]] void refuse(const std::vector<T>& values) const {
    const auto other = std::ranges::find_if(values, [&](T value) { return value != values[0]; });
    fail(
        "{} is given a number that depends on the sizes by no formula that can be exported: it is "
        "{} at {}, and {} at {}. Give one name to dimensions that must be equal, compute the "
        "number with tensor ops, or keep the dimension fixed",
        op_name_, values[0], traces_.describe(traces_.all[0].sizes), *other,
        traces_.describe(traces_.all[other - values.begin()].sizes));
  }

  ir::Size fitted(const Series& series) {
    const std::optional<ir::Size> size = fitter_.fit(series, nearby_);
    if (!size) refuse(series);
    return *size;
  }

  // A scalar that has one of `numbers` in each trace.
  ir::Value fitted_scalar(const std::vector<Number>& numbers, DType dtype) {
    const auto is_first = [&](const Number& number) {
      return number == numbers[0] ||
             (std::isnan(as_real(number)) && std::isnan(as_real(numbers[0])));
    };
    if (std::ranges::all_of(numbers, is_first))
      return ir::constant(builder_, numbers[0], {dtype, {}});
    Series integers;
    std::vector<double> reals;
    for (const Number& number : numbers) {
      integers.push_back(std::get<std::int64_t>(round_to(DType::Int64, number)));
      reals.push_back(as_real(number));
    }
    const auto is_whole = [](std::int64_t integer, double real) {
      return as_real(integer) == real;
    };
    if (std::ranges::equal(integers, reals, is_whole)) {
      return ir::constant(builder_, fitted(integers), {dtype, {}});
    }
    const auto formula = fitter_.fit_real(reals, nearby_);
    if (!formula) refuse(reals);
    const ir::Value size = ir::constant(builder_, formula->size, {DType::Float64, {}});
    return convert(pow(size, formula->exponent) * formula->factor + formula->offset, dtype);
  }

  // A small tensor that the body made on the host, such as a list of sizes.
  ir::Value fitted_tensor(const std::vector<trace::ArrayRef>& arrays) {
    constexpr std::int64_t kMaxElements = 16;
    const ir::TensorType& type = arrays[0]->type();
    std::vector<std::vector<Number>> elements(std::min(type.shape.numel(), kMaxElements));
    for (const trace::ArrayRef& array : arrays) {
      if (array->type() != type || type.shape.numel() > kMaxElements) {
        fail(
            "{} is given a tensor, {}, that the host fills differently at other sizes. Compute it "
            "with tensor ops such as arange(), or keep the dimension fixed",
            op_name_, type);
      }
      const std::string bytes = onnx::to_tensor_data(detail::make_tensor({array})).bytes;
      for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
        elements[i].push_back(load_element(type.dtype, bytes.data(), i));
      }
    }
    std::vector<ir::Value> pieces;
    for (const auto& numbers : elements)
      pieces.push_back(reshape(fitted_scalar(numbers, type.dtype), {1}));
    return reshape(ir::ops::concatenate(pieces, 0), type.shape);
  }

  // What the body took from outside the trace. With `any`, the first trace's will do.
  ir::Value captured(ir::ValueId id, bool any) {
    const std::size_t index =
        std::ranges::find(first_.inputs(), id) - first_.inputs().begin() - input_count_;
    std::vector<Number> numbers;
    std::vector<trace::ArrayRef> arrays;
    for (const SizedTrace& trace : std::span(traces_.all).first(any ? 1 : traces_.all.size())) {
      const auto& input = trace.function.captured.at(index);
      if (const Number* number = std::get_if<Number>(&input)) {
        numbers.push_back(*number);
      } else {
        arrays.push_back(std::get<autograd::Variable>(input).value);
      }
    }
    if (arrays.empty()) return fitted_scalar(numbers, first_.type(id).dtype);
    if (!numbers.empty())
      fail("{} is given a number at some sizes, and a tensor at others", op_name_);
    const auto is_first = [&](const auto& array) { return have_same_elements(array, arrays[0]); };
    if (!std::ranges::all_of(arrays, is_first)) return fitted_tensor(arrays);
    result_.weights.push_back(arrays[0]);
    return builder_.input(first_.type(id));
  }

  const Traces& traces_;
  const ir::Graph& first_;
  std::size_t input_count_;
  GeneralGraph result_{std::make_unique<ir::Symbols>(ir::Heuristics::Estimated), {}, {}};
  SizeFitter fitter_;
  ir::Builder builder_;
  // By their ids in the first trace.
  std::vector<ir::Value> values_;
  std::size_t slot_ = 0;
  // Of the node that is being added.
  std::string_view op_name_;
  ir::Extents nearby_;
};

}  // namespace

GeneralGraph generalize_traces(const Traces& traces, std::size_t input_count) {
  return Generalizer(traces, input_count).run();
}

void check_guards(const ir::Symbols& symbols, const Traces& traces) {
  const ir::Formulas all = symbols.formulas({});
  for (std::size_t i = 0; i < all.guards.size(); ++i) {
    const ir::Formulas one{all.steps, {all.guards[i]}, {}};
    // A definition also notes that a size is not 1, or that two differ, wherever it might have
    // taken a shortcut.
    for (const SizedTrace& trace : std::span(traces.all).first(traces.ordinary)) {
      if (one.evaluate(trace.sizes)) continue;
      std::vector<std::string> legend;
      for (const DynamicSize& size : traces.dynamic) {
        legend.push_back(format_text("s{} is {}", legend.size(), size.name));
      }
      fail(
          "the graph would be wrong at {}, since the definition of an op takes it that {}, where "
          "{}. Keep that dimension fixed",
          traces.describe(trace.sizes), symbols.describe_guards().at(i), listed(legend));
    }
  }
}

}  // namespace weft::io::exporting
