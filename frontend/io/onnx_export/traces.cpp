#include "frontend/io/onnx_export/traces.h"

#include <weft/detail/kept_generator.h>
#include <weft/guards.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "frontend/tensor/tensor_impl.h"
#include "frontend/tensor/views_as_ops.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"
#include "tracer/ir/attribute_sizes.h"

namespace weft::io::exporting {
namespace {

using SizeValues = std::vector<std::int64_t>;

// The last power of two at which a dimension is traced, which is the context of a large model.
constexpr std::int64_t kMaxSweptSize = std::int64_t{1} << 17;
// A sweep ends at a tensor of this many elements. At twice the size, a count of its elements might
// overflow a body's `int`.
constexpr std::int64_t kMaxSweptElements = std::int64_t{1} << 29;
// A sweep has the body run only where no tensor that it computes has more elements than this.
constexpr std::int64_t kMaxComparedElements = std::int64_t{1} << 23;

// Equal for nodes that differ only in their sizes, which it appends to `slots`.
Hash skeleton_of(const ir::Node& node, std::vector<std::int64_t>& slots) {
  ir::Key key;
  ir::separate_sizes(*node.op, node.attributes, key, slots);
  for (const ir::ValueId input : node.inputs) key.add_word(input);
  return key.hash();
}

// Names the first op at which the graphs differ, if they do.
std::optional<std::string> first_difference(const ir::Graph& a, const ir::Graph& b) {
  std::vector<std::int64_t> unused;
  const auto [left, right] =
      std::ranges::mismatch(a.nodes(), b.nodes(), [&](const ir::Node& x, const ir::Node& y) {
        return skeleton_of(x, unused) == skeleton_of(y, unused);
      });
  if (left == a.nodes().end() && right == b.nodes().end() && a.outputs() == b.outputs()) {
    return std::nullopt;
  }
  const ir::Node& node = right != b.nodes().end() ? *right : b.nodes().back();
  return format_text("op {}, {}", right - b.nodes().begin() + 1, ir::base_name(*node.op));
}

// Whether, before the graphs differ, `other` has a size below 2 where `first` has a larger one.
bool has_degenerate_size(const ir::Graph& first, const ir::Graph& other) {
  std::vector<std::int64_t> unused;
  for (std::size_t i = 0; i < std::min(first.nodes().size(), other.nodes().size()); ++i) {
    const ir::Node& a = first.nodes()[i];
    const ir::Node& b = other.nodes()[i];
    if (skeleton_of(a, unused) != skeleton_of(b, unused)) break;
    if (a.outputs.empty() || b.outputs.empty()) continue;
    const auto stays = [](std::int64_t from, std::int64_t to) { return from < 2 || to >= 2; };
    if (!std::ranges::equal(first.type(a.outputs[0]).shape.sample(),
                            other.type(b.outputs[0]).shape.sample(), stays))
      return true;
  }
  return false;
}

// The elements of the largest value that depends on the first `arguments` inputs.
std::int64_t largest_activation(const ir::Graph& graph, std::size_t arguments) {
  std::vector<bool> depends(graph.value_count());
  std::int64_t largest = 0;
  const auto note = [&](ir::ValueId value) {
    depends[value] = true;
    largest = std::max(largest, graph.type(value).shape.sample().numel());
  };
  for (std::size_t i = 0; i < arguments; ++i) note(graph.inputs()[i]);
  for (const ir::Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.inputs,
                             [&](ir::ValueId input) -> bool { return depends[input]; }))
      continue;
    for (const ir::ValueId output : node.outputs) note(output);
  }
  return largest;
}

// The dimensions of all the tensors that the body took from outside, or filled on the host.
SizeValues captured_dimensions(const SizedTrace& trace) {
  SizeValues dimensions;
  for (const auto& input : trace.function.captured) {
    if (const auto* variable = std::get_if<autograd::Variable>(&input)) {
      for (const std::int64_t size : variable->value->type().shape) dimensions.push_back(size);
    }
  }
  return dimensions;
}

class SizeProber {
 public:
  SizeProber(const detail::TensorFunction& function, const detail::Tensors& examples,
             std::vector<DynamicSize> dynamic)
      : function_(function), examples_(examples), traces_{std::move(dynamic), {}} {}

  Traces run() && {
    for (const DynamicSize& size : traces_.dynamic) {
      const auto [input, dim] = size.places.front();
      base_.push_back(std::max<std::int64_t>(examples_[input].shape()[dim], 2));
    }
    SizedTrace first = first_trace();
    std::vector<std::int64_t> steps;
    for (std::size_t i = 0; i < base_.size(); ++i) steps.push_back(find_step(i));
    first.sizes = base_;
    traces_.all.push_back(std::move(first));
    probe(steps);
    probe_special_sizes();
    // A body that fills a tensor on the host from a size will be refused, and would fill huge ones.
    const SizeValues captured = captured_dimensions(traces_.all[0]);
    if (std::ranges::count(traces_.all, captured, captured_dimensions) == std::ssize(traces_.all)) {
      for (std::size_t i = 0; i < base_.size(); ++i) sweep(i, steps[i]);
    }
    return std::move(traces_);
  }

 private:
  SizedTrace trace(const SizeValues& sizes) const {
    std::vector<ir::TensorType> types;
    for (const Tensor& example : examples_) types.push_back({example.dtype(), example.shape()});
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      for (const auto [input, dim] : traces_.dynamic[i].places) types[input].shape[dim] = sizes[i];
    }
    const detail::KeptGenerator generator;
    const NoGradGuard no_grad;
    const auto body = [&](const std::vector<autograd::Variable>& placeholders) {
      const detail::ViewsAsOpsGuard views;
      detail::Tensors inputs;
      for (const auto& placeholder : placeholders)
        inputs.push_back(detail::make_tensor({placeholder.value}));
      std::vector<autograd::Variable> outputs;
      for (const Tensor& output : function_(inputs))
        outputs.push_back(detail::read(output, "an output"));
      if (outputs.empty()) fail("the function returns no tensor");
      return outputs;
    };
    const Device device = examples_.empty() ? Device::cpu() : examples_[0].device();
    SizedTrace result{sizes, autograd::Capture::run(types, device, body), {}};
    for (const ir::Node& node : result.function.graph.nodes()) skeleton_of(node, result.slots);
    return result;
  }

  // A capture words its refusals for a transform, and they need other advice here.
  SizedTrace first_trace() const {
    try {
      return trace(base_);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      const std::string_view text = error.what();
      if (text.ends_with("cannot read the values that it computes")) {
        fail(
            "{}: an exported function cannot read the values that it computes, since the file "
            "would have only the example's. Choose with where(), and loop with scan()",
            text.substr(0, text.rfind(": ")));
      }
      if (text.find("can change only its own results") == std::string_view::npos) throw;
      fail(
          "an exported function cannot change a tensor that it has not made. If that is a norm's "
          "running statistics, call eval() first");
    }
  }

  // A body may refuse any size but the example's.
  std::optional<SizedTrace> try_trace(const SizeValues& sizes) {
    try {
      return trace(sizes);
    } catch (const InternalError&) {
      throw;
    } catch (const std::exception& error) {
      if (refusal_.empty())
        refusal_ = format_text("at {}, {}", traces_.describe(sizes), error.what());
      return std::nullopt;
    }
  }

  // The least change of size `i` that the body accepts, such as a patch's side.
  std::optional<std::int64_t> accepted_step(std::size_t i) {
    for (const std::int64_t step : SizeValues{1, 2, 3, 4, 5, 7, 8, 14, 16, 32, 64, 128, base_[i]}) {
      for (const std::int64_t change : {step, -step}) {
        SizeValues sizes = base_;
        sizes[i] += change;
        if (sizes[i] >= 2 && try_trace(sizes)) return step;
      }
    }
    return std::nullopt;
  }

  // Ties size `i` to the later ones that equal it, if it cannot change without them. Those that
  // the body then turns out not to need are set free again.
  std::int64_t find_step(std::size_t i) {
    refusal_.clear();
    if (const auto step = accepted_step(i)) return *step;
    std::vector<std::size_t> ties;
    for (std::size_t j = i + 1; j < base_.size(); ++j) {
      if (base_[j] == base_[i] && traces_.dynamic[j].is_unnamed) ties.push_back(j);
    }
    const std::vector<DynamicSize> apart = traces_.dynamic;
    const auto step_with = [&](const std::vector<std::size_t>& tied) {
      traces_.dynamic = apart;
      for (const std::size_t j : tied) {
        std::ranges::copy(std::exchange(traces_.dynamic[j].places, {}),
                          std::back_inserter(traces_.dynamic[i].places));
      }
      return accepted_step(i);
    };
    if (ties.empty() || !step_with(ties)) {
      fail("the dimension '{}' cannot change: {}", apart[i].name, refusal_);
    }
    for (const std::size_t j : std::vector(ties)) {
      std::vector<std::size_t> fewer = ties;
      std::erase(fewer, j);
      if (!fewer.empty() && step_with(fewer)) ties = fewer;
    }
    const std::int64_t step = step_with(ties).value();
    for (auto j = ties.rbegin(); j != ties.rend(); ++j) {
      traces_.dynamic.erase(traces_.dynamic.begin() + static_cast<std::ptrdiff_t>(*j));
      base_.erase(base_.begin() + static_cast<std::ptrdiff_t>(*j));
    }
    return step;
  }

  [[noreturn]] void refuse_other_ops(const SizeValues& sizes, const std::string& op) const {
    fail(
        "the function applies other ops at {} than at {}, from {} on. Choose with where(), write a "
        "loop over a dimension that may change with scan(), throw at sizes that the file need not "
        "serve, or keep the dimension fixed",
        traces_.describe(sizes), traces_.describe(base_), op);
  }

  // Where the function may apply other ops.
  enum class Shortcuts : std::uint8_t { Nowhere, AtSizeOne, Anywhere };

  bool add(const SizeValues& sizes, Shortcuts allowed) {
    if (std::ranges::count(traces_.all, sizes, &SizedTrace::sizes) != 0) return true;
    std::optional<SizedTrace> other = try_trace(sizes);
    if (!other) return false;
    const ir::Graph& first = traces_.all[0].function.graph;
    if (const auto op = first_difference(first, other->function.graph)) {
      if (allowed == Shortcuts::Anywhere ||
          (allowed == Shortcuts::AtSizeOne && has_degenerate_size(first, other->function.graph))) {
        if (std::ranges::count(traces_.shortcuts, sizes, &Traces::Shortcut::sizes) == 0)
          traces_.shortcuts.push_back({sizes, *op});
        return false;
      }
      refuse_other_ops(sizes, *op);
    }
    traces_.all.push_back(*std::move(other));
    return true;
  }

  // Near sizes show rounding, far ones show clamps and large divisors, and changing several at once
  // tells their product from their sum.
  void probe(const std::vector<std::int64_t>& steps) {
    std::vector<SizeValues> accepted(base_.size());
    for (std::size_t i = 0; i < base_.size(); ++i) {
      const std::int64_t whole = base_[i] / steps[i];
      for (const std::int64_t count : SizeValues{1, 2, 3, 6, -1, -2, -whole / 2, 2 - whole, whole,
                                                 2 * whole + 5, 7 * whole, 15 * whole + 523}) {
        SizeValues sizes = base_;
        sizes[i] += count * steps[i];
        // Each size must have been seen to change.
        const Shortcuts allowed = accepted[i].empty() ? Shortcuts::Nowhere : Shortcuts::AtSizeOne;
        if (sizes[i] >= 2 && add(sizes, allowed)) accepted[i].push_back(sizes[i]);
      }
    }
    constexpr int kJointProbes = 6;
    std::minstd_rand random;
    for (int probe = 0; probe < kJointProbes && base_.size() > 1; ++probe) {
      SizeValues sizes;
      for (const SizeValues& values : accepted) sizes.push_back(values[random() % values.size()]);
      add(sizes, Shortcuts::AtSizeOne);
    }
  }

  // Code most often asks whether a size is 1, or equals another.
  void probe_special_sizes() {
    traces_.ordinary = traces_.all.size();
    for (std::size_t i = 0; i < base_.size(); ++i) {
      SizeValues sizes = base_;
      sizes[i] = 1;
      add(sizes, Shortcuts::Anywhere);
      for (std::size_t j = 0; j < i; ++j) {
        sizes = base_;
        sizes[i] = sizes[j] = std::min(base_[i], base_[j]);
        add(sizes, Shortcuts::Anywhere);
      }
    }
    if (!base_.empty()) add(SizeValues(base_.size(), 1), Shortcuts::Anywhere);
  }

  SizeValues base_with(std::size_t i, std::int64_t size) const {
    SizeValues sizes = base_;
    sizes[i] = size;
    return sizes;
  }

  // Looks for a branch on size `i` at each power of two, or as near to it as whole steps go, and at
  // the largest size that the body accepts. That finds thresholds and tests for a multiple.
  void sweep(std::size_t i, std::int64_t step) {
    std::int64_t accepted = base_[i];
    for (std::int64_t power = 4; power <= kMaxSweptSize; power *= 2) {
      const std::int64_t size = base_[i] + (power - base_[i]) / step * step;
      std::optional<SizedTrace> other = try_trace(base_with(i, size));
      if (!other && size > accepted) {
        add_limit(i, step, accepted, size);
        return;
      }
      if (!other) continue;
      accepted = std::max(accepted, size);
      const std::int64_t elements = largest_activation(other->function.graph, examples_.size());
      add_swept(*std::move(other), i, step);
      if (elements >= kMaxSweptElements) return;
    }
  }

  // Bisects for a limit, such as the length of a table of positions.
  void add_limit(std::size_t i, std::int64_t step, std::int64_t accepted, std::int64_t refused) {
    std::optional<SizedTrace> last;
    while (refused - accepted > step) {
      const std::int64_t middle = accepted + (refused - accepted) / step / 2 * step;
      if (std::optional<SizedTrace> other = try_trace(base_with(i, middle))) {
        accepted = middle;
        last = std::move(other);
      } else {
        refused = middle;
      }
    }
    if (last) add_swept(*std::move(last), i, step);
  }

  // Other ops may give the same result, which only running them can show. Where that costs too
  // much, they must be ops that are run at two other sizes.
  void add_swept(SizedTrace other, std::size_t i, std::int64_t step) {
    const SizeValues sizes = other.sizes;
    if (std::ranges::count(traces_.all, sizes, &SizedTrace::sizes) != 0 ||
        std::ranges::count(traces_.shortcuts, sizes, &Traces::Shortcut::sizes) != 0)
      return;
    const ir::Graph& first = traces_.all[0].function.graph;
    const ir::Graph& graph = other.function.graph;
    const std::optional<std::string> op = first_difference(first, graph);
    if (!op) {
      traces_.all.push_back(std::move(other));
      return;
    }
    // The earlier probes cover the shortcuts for a size of 1.
    if (has_degenerate_size(first, graph)) return;
    if (largest_activation(graph, examples_.size()) <= kMaxComparedElements) {
      traces_.shortcuts.push_back({sizes, *op});
      compared_.push_back(std::move(other));
      return;
    }
    const auto has_same_ops = [&](const SizedTrace& compared) {
      return !first_difference(compared.function.graph, graph);
    };
    if (std::ranges::count_if(compared_, has_same_ops) >= 2) return;
    // Taking the whole of a table may be a shortcut, so the size below it is judged instead.
    const SizeValues captured = captured_dimensions(other);
    if (std::ranges::count(captured, sizes[i]) != 0 && sizes[i] - step >= 2) {
      std::optional<SizedTrace> below = try_trace(base_with(i, sizes[i] - step));
      if (below && !first_difference(first, below->function.graph)) {
        traces_.all.push_back(*std::move(below));
        return;
      }
    }
    refuse_other_ops(sizes, *op);
  }

  const detail::TensorFunction& function_;
  const detail::Tensors& examples_;
  Traces traces_;
  SizeValues base_;
  // The traces of the shortcuts that sweeps have found.
  std::vector<SizedTrace> compared_;
  // The first, since find_step() began.
  std::string refusal_;
};

}  // namespace

std::string Traces::describe(const std::vector<std::int64_t>& sizes) const {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!dynamic[i].places.empty())
      parts.push_back(format_text("{} = {}", dynamic[i].name, sizes[i]));
  }
  return listed(parts);
}

Traces trace_at_many_sizes(const detail::TensorFunction& function, const detail::Tensors& examples,
                           std::vector<DynamicSize> dynamic) {
  return SizeProber(function, examples, std::move(dynamic)).run();
}

}  // namespace weft::io::exporting
