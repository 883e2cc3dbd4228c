// The composites that ONNX has too. A rule gives nothing for a call that ONNX's op would compute
// differently, and the definition is then written instead.
#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <utility>

#include "frontend/io/onnx_export/nodes.h"
#include "runtime/base/check.h"

namespace weft::io::exporting {
namespace {

using Result = std::optional<Written>;
using Rule = std::function<Result(const NodeCall&)>;

// Whether the operands that are not plain numbers have the result's dtype, and ONNX's ops take it.
bool has_one_real_type(const NodeCall& call) {
  const DType dtype = call.type().dtype;
  const auto fits = [&](const Written& x) {
    return x.type.dtype == dtype || (&x != &call[0] && x.number && x.type.rank() == 0);
  };
  return is_floating_point(dtype) && dtype != DType::BFloat16 &&
         std::ranges::all_of(call.operands, fits);
}

// ONNX takes such numbers as float attributes, which would round those of a float64 op.
std::optional<float> float_attribute(const NodeCall& call, std::string_view input) {
  const std::optional<Number>& number = call.find(input)->number;
  if (!number || call.type().dtype == DType::Float64) return std::nullopt;
  return static_cast<float>(as_real(*number));
}

// One node, on those of the named operands that are given.
Written single(const NodeCall& call, const std::string& type, onnx::Attributes attributes = {},
               std::initializer_list<const char*> operands = {"input"}) {
  Names inputs;
  for (const char* name : operands) {
    if (const Written* operand = call.find(name))
      inputs.push_back(call.out.dense(*operand, call.type().dtype));
  }
  return call.result(call.out.op(type, inputs, std::move(attributes)));
}

Result with_alpha(const NodeCall& call, const std::string& type, const char* operand) {
  const std::optional<float> alpha = float_attribute(call, operand);
  return alpha ? Result(single(call, type, {{"alpha", *alpha}})) : std::nullopt;
}

Result softmax_op(const NodeCall& call, const std::string& type) {
  if (call.type().rank() == 0) return std::nullopt;
  return single(call, type, {{"axis", call.get<std::int64_t>("dim")}});
}

Result clip_op(const NodeCall& call) {
  GraphWriter& out = call.out;
  const DType dtype = call.type().dtype;
  const bool is_relu6 = call.operands.size() == 1;
  const std::string low = is_relu6 ? out.scalar(dtype, 0.0) : out.cast(call[1], dtype);
  const std::string high = is_relu6 ? out.scalar(dtype, 6.0) : out.cast(call[2], dtype);
  return call.result(out.op("Clip", {out.dense(call[0]), low, high}));
}

Result linear_op(const NodeCall& call) {
  GraphWriter& out = call.out;
  if (call.type().rank() == 2)
    return single(call, "Gemm", {{"transB", 1}}, {"input", "weight", "bias"});
  const std::string weight = out.op("Transpose", {out.dense(call[1])}, {{"perm", Integers{1, 0}}});
  const std::string product = out.op("MatMul", {out.dense(call[0]), weight});
  const Written* bias = call.find("bias");
  return call.result(bias == nullptr ? product : out.op("Add", {product, out.dense(*bias)}));
}

// A list that may have one entry for all the spatial dimensions.
Integers spatial_list(const NodeCall& call, std::string_view attribute, std::size_t rank) {
  Integers list = call.list(attribute);
  if (list.size() == 1) list.assign(rank, std::int64_t{list[0]});
  return list;
}

onnx::Attributes window_attributes(const NodeCall& call, std::size_t rank) {
  Integers pads = spatial_list(call, "padding", rank);
  for (std::size_t j = 0; j < rank; ++j) pads.push_back(pads[j]);
  return {{"pads", pads}, {"strides", spatial_list(call, "stride", rank)}};
}

Result convolution_op(const NodeCall& call, std::size_t rank, bool transposed) {
  if (call.type().rank() != rank + 2 || call.list("padding").empty()) return std::nullopt;
  onnx::Attributes attributes = window_attributes(call, rank);
  attributes["dilations"] = spatial_list(call, "dilation", rank);
  attributes["group"] = call.get<std::int64_t>("groups");
  if (transposed) attributes["output_padding"] = spatial_list(call, "output_padding", rank);
  return single(call, transposed ? "ConvTranspose" : "Conv", attributes,
                {"input", "weight", "bias"});
}

Result pool_op(const NodeCall& call, std::size_t rank, bool is_max) {
  if (call.type().rank() != rank + 2 || call.operands.size() != 1) return std::nullopt;
  onnx::Attributes attributes = window_attributes(call, rank);
  const Integers kernel = spatial_list(call, "kernel_size", rank);
  attributes["kernel_shape"] = kernel;
  if (call.list("stride").empty()) attributes["strides"] = kernel;
  if (call.get<bool>("ceil_mode")) {
    // Opset 20 does not drop a last window that starts in the padding, and does not say what a mean
    // makes of one that passes the padding.
    for (std::size_t j = 0; j < rank; ++j) {
      const auto at = [&](const char* name) { return std::get<Integers>(attributes[name])[j]; };
      if (!is_max || at("pads") + at("strides") > kernel[j]) return std::nullopt;
    }
    attributes["ceil_mode"] = 1;
  }
  if (is_max) {
    attributes["dilations"] = spatial_list(call, "dilation", rank);
  } else {
    attributes["count_include_pad"] = call.get<bool>("count_include_pad") ? 1 : 0;
  }
  return single(call, is_max ? "MaxPool" : "AveragePool", attributes);
}

Result global_pool_op(const NodeCall& call, std::size_t rank) {
  if (call.type().rank() != rank + 2 || !call.get<ir::Extents>("output_size").numel().is(1))
    return std::nullopt;
  return single(call, "GlobalAveragePool");
}

Result batch_norm_op(const NodeCall& call) {
  const std::optional<float> eps = float_attribute(call, "eps");
  if (!eps || call.get<bool>("training")) return std::nullopt;
  return single(call, "BatchNormalization", {{"epsilon", *eps}},
                {"input", "weight", "bias", "running_mean", "running_var"});
}

Result instance_norm_op(const NodeCall& call) {
  const std::optional<float> eps = float_attribute(call, "eps");
  if (!eps || !call.get<bool>("use_input_stats")) return std::nullopt;
  return single(call, "InstanceNormalization", {{"epsilon", *eps}}, {"input", "weight", "bias"});
}

Result layer_norm_op(const NodeCall& call) {
  GraphWriter& out = call.out;
  const std::optional<float> eps = float_attribute(call, "eps");
  if (!eps) return std::nullopt;
  const ir::Extents shape = call.get<ir::Extents>("normalized_shape");
  const Written* weight = call.find("weight");
  Names inputs = {
      out.dense(call[0]),
      out.dense(weight != nullptr ? *weight : out.filled({call.type().dtype, shape}, 1.0))};
  if (const Written* bias = call.find("bias")) inputs.push_back(out.dense(*bias));
  return call.result(
      out.op("LayerNormalization", inputs, {{"epsilon", *eps}, {"axis", -std::ssize(shape)}}));
}

Result mean_op(const NodeCall& call) {
  if (call[0].type.rank() == 0) return std::nullopt;
  Names inputs = {call.out.dense(call[0])};
  if (!call.list("dims").empty()) inputs.push_back(call.out.sizes(call.get<Dims>("dims")));
  return call.result(
      call.out.op("ReduceMean", inputs, {{"keepdims", call.get<bool>("keepdim") ? 1 : 0}}));
}

Result resize_op(const NodeCall& call) {
  const auto& mode = call.get<std::string>("mode");
  const bool by_multiples = !call.list("multiples").empty();
  const bool is_linear = mode.ends_with("linear") && (by_multiples || call.operands.size() == 1);
  if (call.get<bool>("antialias") || !(is_linear || (mode == "nearest" && by_multiples)))
    return std::nullopt;
  const char* coordinates = !is_linear                        ? "asymmetric"
                            : call.get<bool>("align_corners") ? "align_corners"
                                                              : "half_pixel";
  return call.result(
      call.out.op("Resize", {call.out.dense(call[0]), "", "", call.out.sizes(call.type().shape)},
                  {{"mode", is_linear ? "linear" : "nearest"},
                   {"nearest_mode", "floor"},
                   {"coordinate_transformation_mode", coordinates}}));
}

// Opset 20 has no Attention. This is the form that runtimes recognise and fuse.
Result attention_op(const NodeCall& call) {
  GraphWriter& out = call.out;
  const ir::Extents& query = call[0].type.shape;
  const ir::Extents& key = call[1].type.shape;
  if (call.get<bool>("dropout") || !same(query[1], key[1])) return std::nullopt;
  const DType dtype = compute_type(call.type().dtype);
  const std::string hidden = out.scalar(dtype, -std::numeric_limits<double>::infinity());
  const std::string keys =
      out.op("Transpose", {out.dense(call[1], dtype)}, {{"perm", Integers{0, 1, 3, 2}}});
  std::string scores = out.op(
      "Mul", {out.op("MatMul", {out.dense(call[0], dtype), keys}), out.cast(call[3], dtype)});
  const bool masked = call.get<bool>("masked");
  if (masked) {
    scores = call[4].type.dtype == DType::Bool ? out.op("Where", {call[4].name, scores, hidden})
                                               : out.op("Add", {scores, out.cast(call[4], dtype)});
  }
  if (call.get<bool>("is_causal")) {
    const std::string rows = out.reshape(out.range(query[2]), {query[2], 1});
    scores = out.op("Where", {out.op("LessOrEqual", {out.range(key[2]), rows}), scores, hidden});
  }
  std::string weights = out.op("Softmax", {scores}, {{"axis", -1}});
  // A query that sees no key gives zeros.
  if (masked)
    weights = out.op("Where", {out.op("IsNaN", {weights}), out.scalar(dtype, 0.0), weights});
  return call.result(out.op("MatMul", {weights, out.dense(call[2], dtype)}), dtype);
}

Result join_op(const NodeCall& call, bool stacks) {
  const auto dim = call.get<std::int64_t>("dim");
  Names inputs;
  for (const Written& piece : call.operands) {
    inputs.push_back(call.out.dense(piece, call.type().dtype));
    if (stacks) inputs.back() = call.out.op("Unsqueeze", {inputs.back(), call.out.sizes({dim})});
  }
  return call.result(call.out.op("Concat", inputs, {{"axis", dim}}));
}

Result pad_op(const NodeCall& call) {
  const auto& mode = call.get<std::string>("mode");
  const ir::Extents amounts = call.get<ir::Extents>("pad");
  const DType dtype = working_type(call.type().dtype);
  if (mode == "circular" ||
      std::ranges::any_of(amounts, [](ir::Size n) { return !surely_at_most(0, n); }))
    return std::nullopt;
  const std::size_t rank = call.type().rank();
  if (rank == 0) return std::nullopt;
  std::vector<ir::Size> pads(2 * rank);
  for (std::size_t i = 0; i < amounts.size(); ++i)
    pads[i % 2 * rank + rank - 1 - i / 2] = amounts[i];
  Names inputs = {call.out.dense(call[0], dtype), call.out.sizes(ir::Extents(pads))};
  if (mode == "constant") {
    if (!call[1].number) return std::nullopt;
    inputs.push_back(call.out.scalar(dtype, round_to(call.type().dtype, *call[1].number)));
  }
  return call.result(call.out.op("Pad", inputs, {{"mode", mode == "replicate" ? "edge" : mode}}),
                     dtype);
}

Result embedding_op(const NodeCall& call) {
  return call.result(
      call.out.op("Gather", {call.out.dense(call[1]), call.out.dense(call[0], DType::Int64)}));
}

Result arg_extreme_op(const NodeCall& call, const std::string& type) {
  const Integers dims = call.list("dims");
  if (dims.size() != 1 || call[0].type.rank() == 0) return std::nullopt;
  const DType dtype = working_type(compute_type(call[0].type.dtype));
  std::string x = call.out.dense(call[0], dtype);
  if (is_floating_point(dtype)) {
    // In Weft a NaN wins.
    const double winner = std::numeric_limits<double>::infinity() * (type == "ArgMax" ? 1 : -1);
    x = call.out.op("Where", {call.out.op("IsNaN", {x}), call.out.scalar(dtype, winner), x});
  }
  return call.result(
      call.out.op(type, {x}, {{"axis", dims[0]}, {"keepdims", call.get<bool>("keepdim") ? 1 : 0}}));
}

// What sort, topk and their kin are made of.
Result ranked_indices_op(const NodeCall& call) {
  GraphWriter& out = call.out;
  const ir::Size first = call.get<ir::Size>("first");
  const ir::Size end = first + call.get<ir::Size>("count");
  const Names inputs = {out.dense(call[0], working_type(compute_type(call[0].type.dtype))),
                        out.sizes({end})};
  const std::string indices = out.append(
      "TopK", inputs, {{"axis", 1}, {"largest", call.get<bool>("descending") ? 1 : 0}}, 2)[1];
  return call.result(first.is(0) ? indices : out.slice(indices, 1, first, end));
}

// The runtime draws its own numbers.
Result random_op(const NodeCall& call, const std::string& type) {
  const DType dtype = working_type(compute_type(call.type().dtype));
  const std::string like = call.out.dense(call.out.filled({dtype, call.type().shape}, 0.0));
  return call.result(call.out.append(type, {like}, {}, 1)[0], dtype);
}

using Rules = std::map<std::string, Rule, std::less<>>;

// These apply only where has_one_real_type().
Rules real_rules() {
  Rules rules = {
      {"gelu",
       [](const NodeCall& call) {
         return single(call, "Gelu", {{"approximate", call.get<std::string>("approximate")}});
       }},
      {"silu",
       [](const NodeCall& call) {
         return call.result(
             call.out.op("Mul", {call.out.dense(call[0]), single(call, "Sigmoid").name}));
       }},
      {"hardsigmoid",
       [](const NodeCall& call) -> Result {
         // The attribute would round the slope of a float64 op.
         if (call.type().dtype == DType::Float64) return std::nullopt;
         return single(call, "HardSigmoid", {{"alpha", 1.0F / 6}});
       }},
      {"leaky_relu",
       [](const NodeCall& call) { return with_alpha(call, "LeakyRelu", "negative_slope"); }},
      {"elu", [](const NodeCall& call) { return with_alpha(call, "Elu", "alpha"); }},
      {"softmax", [](const NodeCall& call) { return softmax_op(call, "Softmax"); }},
      {"log_softmax", [](const NodeCall& call) { return softmax_op(call, "LogSoftmax"); }},
      {"matmul",
       [](const NodeCall& call) { return single(call, "MatMul", {}, {"input", "other"}); }},
      {"hardtanh", clip_op},
      {"relu6", clip_op},
      {"linear", linear_op},
      {"batch_norm", batch_norm_op},
      {"instance_norm", instance_norm_op},
      {"layer_norm", layer_norm_op},
      {"mean", mean_op},
      {"interpolate", resize_op},
  };
  for (const auto& [name, type] : {std::pair("relu", "Relu"),
                                   {"sigmoid", "Sigmoid"},
                                   {"atan", "Atan"},
                                   {"sinh", "Sinh"},
                                   {"cosh", "Cosh"},
                                   {"asinh", "Asinh"},
                                   {"acosh", "Acosh"},
                                   {"atanh", "Atanh"},
                                   {"ceil", "Ceil"},
                                   {"round", "Round"},
                                   {"reciprocal", "Reciprocal"},
                                   {"selu", "Selu"},
                                   {"mish", "Mish"},
                                   {"hardswish", "HardSwish"},
                                   {"softsign", "Softsign"}}) {
    rules[name] = [type](const NodeCall& call) { return single(call, type); };
  }
  for (std::size_t rank = 1; rank <= 3; ++rank) {
    rules[format_text("conv{}d", rank)] = [rank](const NodeCall& call) {
      return convolution_op(call, rank, /*transposed=*/false);
    };
    rules[format_text("conv_transpose{}d", rank)] = [rank](const NodeCall& call) {
      return convolution_op(call, rank, /*transposed=*/true);
    };
    rules[format_text("max_pool_{}d", rank)] = [rank](const NodeCall& call) {
      return pool_op(call, rank, /*is_max=*/true);
    };
    rules[format_text("avg_pool_{}d", rank)] = [rank](const NodeCall& call) {
      return pool_op(call, rank, /*is_max=*/false);
    };
    rules[format_text("adaptive_avg_pool_{}d", rank)] = [rank](const NodeCall& call) {
      return global_pool_op(call, rank);
    };
  }
  return rules;
}

Rules rules_for_any_type() {
  return {
      {"cat", [](const NodeCall& call) { return join_op(call, /*stacks=*/false); }},
      {"stack", [](const NodeCall& call) { return join_op(call, /*stacks=*/true); }},
      {"argmax", [](const NodeCall& call) { return arg_extreme_op(call, "ArgMax"); }},
      {"argmin", [](const NodeCall& call) { return arg_extreme_op(call, "ArgMin"); }},
      {"rand", [](const NodeCall& call) { return random_op(call, "RandomUniformLike"); }},
      {"randn", [](const NodeCall& call) { return random_op(call, "RandomNormalLike"); }},
      {"attend", attention_op},
      {"pad", pad_op},
      {"embedding", embedding_op},
      {"ranked_indices", ranked_indices_op},
  };
}

}  // namespace

std::optional<Written> write_standard_op(const NodeCall& call) {
  static const Rules kReal = real_rules();
  static const Rules kAny = rules_for_any_type();
  // Runtimes differ on empty tensors.
  const auto is_empty = [](const Written& operand) { return operand.type.shape.numel().is(0); };
  if (std::ranges::any_of(call.operands, is_empty)) return std::nullopt;
  const std::string& name = call.node.op->op_type_name;
  if (const auto rule = kAny.find(name); rule != kAny.end()) return rule->second(call);
  const auto rule = kReal.find(name);
  return rule != kReal.end() && has_one_real_type(call) ? rule->second(call) : std::nullopt;
}

}  // namespace weft::io::exporting
