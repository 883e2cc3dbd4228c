#include "frontend/io/onnx/import/program.h"

#include <algorithm>
#include <utility>

#include "frontend/io/onnx/import/call.h"
#include "frontend/io/onnx/import/definitions.h"
#include "frontend/io/onnx/import/inlining.h"
#include "frontend/io/onnx/operators/operators.h"
#include "runtime/base/check.h"
#include "runtime/base/handlers.h"

namespace weft::io::onnx {
namespace {

Results results_of(const Step& step, Frame& frame) {
  const Call call(step, frame);
  if (step.op == nullptr) return step.definitions->run(call);
  const auto is_on_host = [&](Slot slot) {
    return slot == kNoSlot || frame.slots[slot].host() != nullptr;
  };
  if (step.op->on_host != nullptr && std::ranges::all_of(step.inputs, is_on_host)) {
    if (std::optional<HostArray> array = step.op->on_host(call)) return std::move(*array);
  }
  return step.op->run(call);
}

void run_step(const Step& step, Frame& frame) {
  Values results = results_of(step, frame).values;
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == kNoSlot) continue;
    if (i >= results.size()) fail("it has no output {}", i);
    frame.slots[step.outputs[i]] = std::move(results[i]);
  }
  for (const Slot slot : step.released) frame.slots[slot] = {};
}

}  // namespace

Values run_block(const Block& block, Values inputs, Frame& frame) {
  if (inputs.size() != block.inputs.size()) {
    fail("its graph takes {} inputs, but is given {}", block.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    frame.slots[block.inputs[i]] = std::move(inputs[i]);
  }
  const Step* current = nullptr;
  with_error_context(
      [&] {
        for (const Step& step : block.steps) {
          current = &step;
          run_step(step, frame);
        }
      },
      [&] { return describe(current->node); });
  Values outputs;
  for (const Slot slot : block.outputs) outputs.push_back(frame.slots[slot]);
  return outputs;
}

}  // namespace weft::io::onnx
