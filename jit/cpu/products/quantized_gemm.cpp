#include "jit/cpu/products/quantized_gemm.h"

#include <vector>

#include "jit/cpu/products/levels.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using kernels::QuantizedProblem;
using loop::Id;

// A task takes one vector of the weights' rows, and writes it for each of their columns from
// `begin` to `end`, in whole words. With a `step` of 2, the elements of two columns alternate.
loop::Kernel write_dequantizer(const std::string& name, int bits, DType dtype, int step,
                               int lanes) {
  RoutineBuilder code(name);
  const int codes = code.input(DType::Int32, "codes");
  const int scales = code.input(DType::BFloat16, "scales");
  const Id groups = code.number("groups");
  const Id group_size = code.number("group_size");
  const Id rows_before = code.times(code.task_index(), lanes);
  const Id row = code.add(code.number("first_row"), rows_before);
  const Id begin = code.number("begin");
  const Id end = code.number("end");
  const int to = code.output(dtype, "to");
  const Id stride = code.number("stride");

  const std::int64_t codes_in_word = 32 / bits;
  const std::int64_t words_for_each_k = kInterleavedRows / codes_in_word;
  const Id first_word =
      start_of_row(code, row, code.times(code.mul(groups, group_size), words_for_each_k));
  const Id first_scale = start_of_row(code, row, code.times(groups, kInterleavedRows));
  const auto group_of = [&](Id k) { return code.apply(loop::Opcode::IndexDiv, {k, group_size}); };
  const Id last_group = group_of(code.plus(end, -1));
  code.loop(group_of(begin), code.plus(last_group, 1), code.index(1), 0, [&](Id group) {
    const Id offset = code.add(first_scale, code.times(group, kInterleavedRows));
    const Id scale = code.convert(code.load(scales, offset, lanes, {}), DType::Float32);
    const Id start = code.mul(group, group_size);
    const Id stop = code.minimum(code.add(start, group_size), end);
    code.loop(code.maximum(start, begin), stop, code.index(codes_in_word), 0, [&](Id k) {
      const Id words =
          code.load(codes, code.add(first_word, code.times(k, words_for_each_k)), lanes, {});
      const std::vector<Id> levels = levels_of(code, words, bits);
      const auto weight = [&](int i) { return code.convert(code.mul(levels[i], scale), dtype); };
      const Id first =
          code.add(code.mul(code.sub(k, begin), stride), code.times(rows_before, step));
      for (int i = 0; i < codes_in_word; i += step) {
        code.store(to, code.add(first, code.times(stride, i)),
                   step == 1 ? weight(i) : code.interleave(weight(i), weight(i + 1)), {});
      }
    });
  });
  return std::move(code).finish();
}

KernelFunction dequantizer(const QuantizedProblem& problem, const Format& format,
                           KernelCache& cache) {
  // A transposed panel gets its pairs from the transposition.
  const int step = problem.transposed ? 1 : format.step;
  const std::string name =
      format_text("dequantize_{}_bits_to_{}x{}", problem.bits, format.panel, step);
  return cache.routine(name, [&] {
    return write_dequantizer(name, problem.bits, format.panel, step,
                             cache.processor().float_lanes());
  });
}

}  // namespace

class QuantizedGemm::Panels final : public PanelSource {
 public:
  Panels(const QuantizedGemm& plan, const kernels::Arguments& arguments)
      : plan_(plan),
        problem_(plan.problem_),
        codes_(static_cast<const std::int32_t*>(arguments.operands[QuantizedProblem::kCodes])),
        scales_(static_cast<const Half*>(arguments.operands[QuantizedProblem::kScales])) {}

  void make(Range k, Range columns, std::byte* panel, std::byte* scratch) const override {
    if (!problem_.transposed) return dequantize(columns, k, panel, plan_.width_);
    const std::int64_t stride = scratch_stride(k.size());
    // A panel may be narrower than a word.
    const std::int64_t skipped = columns.begin % problem_.codes_in_word();
    dequantize(k, {columns.begin - skipped, columns.end}, scratch, stride);
    scratch += skipped * stride * bytes_of(plan_.product_.format->panel);
    plan_.packer_.from_columns(scratch, stride, columns.size(), k.size(), panel);
  }

  void look_ahead(Range k, Range columns, Prefetches& prefetches) const override {
    const Range rows = problem_.transposed ? k : columns;
    const Range within = problem_.transposed ? columns : k;
    // `each` columns of the weights share an element, and a tile has `length` of those for a row.
    const auto fetch = [&](const auto* elements, std::int64_t each, std::int64_t length) {
      const std::int64_t first = within.begin / each;
      for (std::int64_t row = rows.begin / kInterleavedRows * kInterleavedRows; row < rows.end;
           row += kInterleavedRows) {
        prefetches.add(elements + row * length + first * kInterleavedRows,
                       (divide_up(within.end, each) - first) * kInterleavedRows);
      }
    };
    fetch(scales_, problem_.group_size(), problem_.groups);
    fetch(codes_, problem_.codes_in_word(), problem_.groups * problem_.words);
  }

 private:
  // Writes a row of `stride` elements for each column of the weights.
  void dequantize(Range rows, Range columns, std::byte* to, std::int64_t stride) const {
    call_routine(plan_.dequantize_, divide_up(rows.size(), plan_.lanes_), codes_, scales_,
                 problem_.groups, problem_.group_size(), rows.begin, columns.begin, columns.end, to,
                 stride);
  }

  const QuantizedGemm& plan_;
  const QuantizedProblem& problem_;
  const std::int32_t* codes_;
  const Half* scales_;
};

Product product_of(const QuantizedProblem& problem, const Processor& processor) {
  const Format* format = find_format(problem.dtype, problem.dtype, processor);
  if (format->widens_b()) format = find_format(problem.dtype, format->panel, processor);
  return {.m = problem.rows,
          .n = problem.columns(),
          .k = problem.depth(),
          .a = {problem.depth()},
          .b = {problem.depth(), /*transposed=*/true},
          .c = {problem.columns()},
          .format = format,
          .result = problem.result_dtype,
          .has_panel_source = true};
}

void QuantizedGemm::expect_any_size(const QuantizedProblem& problem, KernelCache& cache) {
  const Product product = product_of(problem, cache.processor());
  Gemm::expect_any_size(product, cache);
  dequantizer(problem, *product.format, cache);
}

QuantizedGemm::QuantizedGemm(const QuantizedProblem& problem, int threads, KernelCache& cache)
    : problem_(problem),
      product_(product_of(problem, cache.processor())),
      gemm_(product_, threads, cache),
      packer_(*product_.format, cache.processor()),
      lanes_(cache.processor().float_lanes()),
      width_(panel_width(cache.processor(), *product_.format)),
      dequantize_(dequantizer(problem, *product_.format, cache)) {}

void QuantizedGemm::run(const kernels::Arguments& arguments) const {
  gemm_.run_with(Panels(*this, arguments), {.a = arguments.operands[QuantizedProblem::kInput],
                                            .out = arguments.results[0],
                                            .workspace = arguments.workspace,
                                            .blocks = arguments.blocks});
}

}  // namespace weft::cpu
