// Weft's side of onnx_export_part.py. A case is NAME.onnx, and for each run of it
// NAME.K.safetensors, which has the inputs x0, x1, ... and Weft's results y0, y1, ...
#include <weft/weft.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <iostream>
#include <regex>
#include <string>
#include <vector>

#include "examples/gpt2/model.h"
#include "jit/executors.h"
#include "runtime/base/check.h"
#include "tests/frontend/ops/variants.h"
#include "tests/parity/worker.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

// The first of `runs` is the example.
void write_export_case(const std::string& name, const detail::TensorFunction& function,
                       const std::vector<Tensors>& runs, const io::SaveOnnxOptions& options) {
  const NoGradGuard no_grad;
  io::save_onnx(name + ".onnx", function, runs[0], options);
  for (std::size_t k = 0; k < runs.size(); ++k) {
    StateDict tensors;
    for (const auto& [prefix, list] : {std::pair('x', runs[k]), {'y', function(runs[k])}}) {
      for (std::size_t i = 0; i < list.size(); ++i)
        tensors[format_text("{}{}", prefix, i)] = list[i];
    }
    io::save_safetensors(format_text("{}.{}.safetensors", name, k), tensors);
  }
}

Tensors with_dtype_replaced(Tensors tensors, DType from, DType to) {
  for (Tensor& tensor : tensors) tensor = tensor.dtype() == from ? tensor.to(to) : tensor;
  return tensors;
}

// With a `larger` variant, the dimensions in which the two differ may change.
void export_variant(const std::string& name, const Variant& variant, const Variant* larger) {
  std::vector<Tensors> runs = {make_tensors(variant)};
  io::SaveOnnxOptions options;
  if (larger != nullptr) {
    runs.push_back(make_tensors(*larger));
    for (std::size_t i = 0; i < runs[0].size(); ++i) {
      std::vector<io::DynamicDim>& dims = options.dynamic_dims.emplace_back();
      for (std::int64_t dim = 0; dim < runs[0][i].dim(); ++dim) {
        const std::int64_t size = runs[1][i].size(dim);
        if (size != runs[0][i].size(dim))
          dims.emplace_back(dim, format_text("n{}_{}", runs[0][i].size(dim), size));
      }
    }
  }
  // NumPy has no bfloat16, so the model converts from and to float32.
  const Tensors example = runs[0];
  for (Tensors& run : runs) run = with_dtype_replaced(run, DType::BFloat16, DType::Float32);
  const auto function = [&](Tensors inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i].to(example[i].dtype());
    Tensors results = call(*variant.row, inputs);
    std::erase_if(results, [](const Tensor& result) { return !result.defined(); });
    return with_dtype_replaced(results, DType::BFloat16, DType::Float32);
  };
  write_export_case(name, function, runs, options);
}

bool runs_in_weft(const Variant& variant) {
  try {
    const NoGradGuard no_grad;
    call(*variant.row, make_tensors(variant));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

// `export_samples FOLDER REGEX` prints a line for each case: its number, op, kind, whether it is
// random, its name, and any refusal.
WORKER(export_samples) {
  trace::install_executor(compiler::interpreting_executor());
  const std::regex only(args.at(1));
  int count = 0;
  const auto add_case = [&](const std::string& kind, const Variant& variant,
                            const Variant* larger) {
    std::string refusal;
    try {
      export_variant(format_text("{}/{}", args.at(0), count), variant, larger);
    } catch (const Error& error) {
      refusal = error.what();
      std::ranges::replace(refusal, '\n', ' ');
    }
    std::cout << format_text("{}\t{}\t{}\t{:d}\t{}\t{}\n", count++, variant.row->op, kind,
                             variant.row->is_random, variant.name(), refusal);
  };
  for (const Row& row : all_rows()) {
    if (row.refusal || !(std::regex_match(row.op, only) || std::regex_match(row.topic, only)))
      continue;
    const std::vector<Variant> variants = variants_of(row);
    for (const Variant& variant : variants) {
      const bool is_first = &variant == variants.data();
      const bool is_chosen =
          variant.is_among("bool uint8 int64 float16 bfloat16 float64 scalar broadcast odd long");
      if (!(is_first || is_chosen) || !runs_in_weft(variant)) continue;
      const auto same_rank = [](const Input& a, const Input& b) {
        return a.shape.size() == b.shape.size();
      };
      if (variant.is_among("odd long") &&
          std::ranges::equal(variants[0].inputs, variant.inputs, same_rank)) {
        add_case("other sizes", variants[0], &variant);
      } else {
        add_case(is_first ? "as written" : "other types and shapes", variant, nullptr);
      }
    }
  }
}

// `export_models FOLDER RESNET50 GPT2 MINILM`, with two checkpoints and an ONNX file.
WORKER(export_models) {
  const std::string& folder = args.at(0);
  models::ResNet resnet = models::resnet50();
  io::load_module(resnet, args.at(1));
  resnet.eval();
  write_export_case(folder + "/resnet50",
                    [&](const Tensors& x) { return Tensors{jit(resnet)(x[0])}; },
                    {{randn({1, 3, 224, 224})}, {randn({3, 3, 160, 97})}, {randn({1, 3, 32, 64})}},
                    {.dynamic_dims = {{0, 2, 3}}, .weights = resnet.state_dict()});

  const gpt2::Model gpt = gpt2::load(args.at(2));
  const auto ids = [&](const Shape& shape) {
    return Tensors{randint(0, gpt.config.vocab_size, shape)};
  };
  write_export_case(folder + "/gpt2", [&](const Tensors& x) { return Tensors{jit(gpt)(x[0])}; },
                    {ids({2, 8}), ids({3, 37}), ids({1, 1})},
                    {.dynamic_dims = {{{0, "batch"}, {1, "length"}}}, .weights = gpt.state_dict()});

  const nn::LSTM lstm(12, 32, {.num_layers = 2, .bidirectional = true});
  write_export_case(folder + "/lstm", [&](const Tensors& x) { return detail::flatten(lstm(x[0])); },
                    {{randn({10, 4, 12})}, {randn({57, 3, 12})}, {randn({1, 1, 12})}},
                    {.dynamic_dims = {{0, 1}}, .weights = lstm.state_dict()});

  const io::OnnxModel imported = io::load_onnx(args.at(3));
  const auto sentences = [](const Shape& shape) {
    return Tensors{randint(0, 30000, shape), randint(0, 4, shape).clamp_max(1),
                   randint(0, 2, shape)};
  };
  write_export_case(folder + "/imported MiniLM", jit(imported),
                    {sentences({2, 8}), sentences({3, 37})},
                    {.dynamic_dims = {{0, 1}, {0, 1}, {0, 1}}, .weights = imported.state_dict()});
}

}  // namespace weft::test
