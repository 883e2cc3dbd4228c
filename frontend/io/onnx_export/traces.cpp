#include "frontend/io/onnx_export/traces.h"

#include <weft/guards.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "frontend/tensor/captured_views.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"
#include "tracer/ir/attribute_sizes.h"

namespace weft::io::exporting {
namespace {

using SizeValues = std::vector<std::int64_t>;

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
    return std::move(traces_);
  }

 private:
  SizedTrace trace(const SizeValues& sizes) const {
    std::vector<ir::TensorType> types;
    for (const Tensor& example : examples_) types.push_back({example.dtype(), example.shape()});
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      for (const auto [input, dim] : traces_.dynamic[i].places) types[input].shape[dim] = sizes[i];
    }
    const KeptGenerator generator;
    const NoGradGuard no_grad;
    const auto body = [&](const std::vector<autograd::Variable>& placeholders) {
      const detail::CapturedViewsGuard views;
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
      fail(
          "the function applies other ops at {} than at {}, from {} on. Write a loop over a "
          "dimension that may change with scan(), or keep the dimension fixed",
          traces_.describe(sizes), traces_.describe(base_), *op);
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

  const detail::TensorFunction& function_;
  const detail::Tensors& examples_;
  Traces traces_;
  SizeValues base_;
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
