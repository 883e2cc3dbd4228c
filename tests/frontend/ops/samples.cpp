#include "tests/frontend/ops/samples.h"

#include <weft/from_host.h>

#include <map>
#include <utility>

#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/op_table.h"

namespace weft::test {
namespace {

std::map<std::string, Rows (*)()>& topics() {
  static std::map<std::string, Rows (*)()> all;
  return all;
}

}  // namespace

Data reals(const Shape& shape, double low, double high) {
  return {.shape = shape, .range = Data::Range{low, high}};
}

Data positive(const Shape& shape) { return reals(shape, 0.6, 3); }

Data nonzero_reals(const Shape& shape) {
  Data data = positive(shape);
  data.range->either_sign = true;
  return data;
}

Data indices(const Shape& shape, std::int64_t count) {
  return reals(shape, -0.49, static_cast<double>(count) - 0.51).as(DType::Int64);
}

Data flags(const Shape& shape) { return reals(shape).as(DType::Bool); }

Row::Row(std::string op_name, Call cpp_call, std::string python_call, std::vector<Data> arguments,
         std::source_location at)
    : op(std::move(op_name)),
      call(std::move(cpp_call)),
      python(std::move(python_call)),
      inputs(std::move(arguments)),
      location(at) {}

Row& Row::elementwise() {
  is_elementwise = true;
  return *this;
}

Row& Row::gives(Data result) {
  expected.push_back(std::move(result));
  return *this;
}

Row& Row::constant() {
  is_constant = true;
  return *this;
}

Row& Row::random() {
  is_random = true;
  return *this;
}

Row& Row::in(DType type) {
  dtype = type;
  return *this;
}

Row& Row::refused(std::string text) {
  refusal = std::move(text);
  return *this;
}

Row& Row::differs(std::string tags, std::string reason) {
  differences.push_back({std::move(tags), std::move(reason)});
  return *this;
}

Row& Row::without(std::string tags, std::string reason) {
  omissions.push_back({std::move(tags), std::move(reason)});
  return *this;
}

const Rows& all_rows() {
  static const Rows kAll = [] {
    Rows all;
    for (const auto& [topic, rows] : topics()) {
      for (Row& row : rows()) {
        row.topic = topic;
        all.push_back(std::move(row));
      }
    }
    return all;
  }();
  return kAll;
}

TensorOptions like(const Tensor& input) {
  return {.dtype = input.dtype(), .device = input.device()};
}

Tensors apply_op(const std::string& op, const Tensors& inputs, const ir::Attributes& attributes) {
  const std::vector<dispatch::Operand> operands(inputs.begin(), inputs.end());
  return dispatch::apply_all(ir::find_op(op), operands, attributes);
}

bool add_rows(const char* topic, Rows (*rows)()) {
  if (!topics().emplace(topic, rows).second) fail("two SAMPLES blocks are named {}", topic);
  return true;
}

void append_result(Tensors& all, const Tensor& result) { all.push_back(result); }

void append_result(Tensors& all, const Tensors& results) {
  all.insert(all.end(), results.begin(), results.end());
}

void append_result(Tensors& all, bool result) { all.push_back(tensor(result)); }

}  // namespace weft::test
