// A sample as text: saved IR, and then a line such as "# input 2: 0.5 -inf 3.0" for each input that
// needs one. Elements are row-major.
#include <cmath>
#include <utility>

#include "runtime/base/check.h"
#include "tests/support/dice.h"
#include "tests/support/sample.h"
#include "tracer/ir/spelling.h"
#include "tracer/text/saved_ir.h"
#include "tracer/text/scanner.h"

namespace weft::test {
namespace {

using reference::Array;

std::string label_of(std::size_t position) { return format_text("\n# input {}:", position); }

std::string text_of(std::int64_t element) { return std::to_string(element); }
std::string text_of(double element) { return ir::real_text(element); }

std::string elements_text(const Array& array) {
  std::string text;
  std::visit(
      [&](const auto& elements) {
        for (const auto element : elements) text += ' ' + text_of(element);
      },
      array.elements);
  return text;
}

Array parse_elements(std::string_view line, const ir::TensorType& type) {
  ir::Scanner scanner(line);
  Array array = reference::filled(type, 0.0);
  std::visit(
      [&]<typename Element>(std::vector<Element>& elements) {
        for (Element& element : elements) {
          element = std::get<Element>(round_to(type.dtype, scanner.number()));
        }
      },
      array.elements);
  if (!scanner.at_end()) fail("there are too many elements for {}", type);
  return array;
}

}  // namespace

Array stock_data(const ir::TensorType& type, std::size_t position) {
  Dice dice(static_cast<std::uint32_t>(position));
  reference::Reals elements(type.shape.numel());
  for (double& element : elements) {
    element = type.dtype == DType::Bool ? std::round(dice.real(0, 1)) : dice.real(-4, 4);
  }
  return reference::make_array(type, elements);
}

std::string to_string(const Sample& sample) {
  std::string text = ir::saved_ir_header() + to_string(sample.graph, sample.signature);
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
    const Array& input = sample.inputs[i];
    // A scalar is often an index, which the reader will want to see.
    if (input.type.rank() == 0 || input.elements != stock_data(input.type, i).elements) {
      text += label_of(i) + elements_text(input);
    }
  }
  return text + '\n';
}

Sample parse_sample(std::string_view text) {
  std::vector<ir::SavedProgram> programs = ir::parse_saved_ir(text);
  if (programs.size() != 1) fail("expected one program, but there are {}", programs.size());
  Sample sample{std::move(programs[0].graph), std::move(programs[0].signature)};
  for (const ir::Node& node : sample.graph.nodes()) {
    if (node.is(ir::Primitive::Check) || is_collective(*node.op->primitive)) {
      fail("a sample cannot have {}", node.op->op_type_name);
    }
  }
  for (std::size_t i = 0; i < sample.graph.inputs().size(); ++i) {
    const ir::TensorType type = sample.graph.type(sample.graph.inputs()[i]).pinned();
    const std::string label = label_of(i);
    const std::size_t start = text.find(label);
    if (start == std::string_view::npos) {
      sample.inputs.push_back(stock_data(type, i));
    } else {
      const std::string_view rest = text.substr(start + label.size());
      sample.inputs.push_back(parse_elements(rest.substr(0, rest.find('\n')), type));
    }
  }
  return sample;
}

}  // namespace weft::test
