#include "jit/cpu/products/quantized_gemv.h"

#include <algorithm>
#include <vector>

#include "jit/cpu/products/format.h"
#include "jit/cpu/products/levels.h"
#include "jit/cpu/products/stealing.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using kernels::QuantizedProblem;
using loop::Id;

// Each row has a sum for the group and a total, beside 6 registers for the weights.
std::int64_t most_quantized_rows(const Processor& processor) {
  return std::min(8, (processor.vector_registers - 6) / 2);
}

bool has_bfloat16_pairs(const QuantizedProblem& problem, const Processor& processor) {
  return problem.dtype == DType::BFloat16 && processor.multiplies_bfloat16;
}

// What a kernel reads the input as. In bfloat16 it is in the order of level_pairs_of().
DType staged_type(const QuantizedProblem& problem, const Processor& processor) {
  return has_bfloat16_pairs(problem, processor) && problem.bits == 4 ? DType::BFloat16
                                                                     : DType::Float32;
}

// A task gives one vector of columns, in each of `rows`.
loop::Kernel write_quantized_gemv(const std::string& name, int bits, int rows, DType staged,
                                  DType result, int lanes) {
  // So many sums in flight hide the time that a multiply-add takes.
  constexpr int kIndependentSums = 4;
  // On Zen 5, 2 KiB take up to 1.13 times as long, and from 4 to 8 KiB it matters little.
  constexpr std::int64_t kAheadBytes = 6 << 10;
  RoutineBuilder code(name);
  const int codes = code.input(DType::Int32, "codes");
  const int scales = code.input(DType::BFloat16, "scales");
  const Id groups = code.number("groups");
  const Id group_size = code.number("group_size");
  const int input = code.input(staged, "input");
  const int out = code.output(result, "out");
  const Id columns = code.number("columns");
  const Id column = code.add(code.number("first_column"), code.times(code.task_index(), lanes));

  const Id depth = code.mul(groups, group_size);
  const std::int64_t codes_in_word = 32 / bits;
  const std::int64_t words_for_each_k = kInterleavedRows / codes_in_word;
  const Id first_word = start_of_row(code, column, code.times(depth, words_for_each_k));
  const Id first_scale = start_of_row(code, column, code.times(groups, kInterleavedRows));
  const Id zero = code.zeros(DType::Float32, lanes);
  const int step = staged == DType::BFloat16 ? 2 : 1;
  const int chains = divide_up(kIndependentSums, rows);
  std::vector<Id> totals(rows);
  for (Id& total : totals) total = code.variable(zero);

  code.loop(code.index(0), groups, code.index(1), 0, [&](Id group) {
    std::vector<Id> sums(static_cast<std::size_t>(rows) * chains);
    for (Id& sum : sums) sum = code.variable(zero);
    const Id begin = code.mul(group, group_size);
    code.loop(begin, code.add(begin, group_size), code.index(kCodesAtOnce), 0, [&](Id k) {
      const Id words = code.add(first_word, code.times(k, words_for_each_k));
      for (std::int64_t i = 0; i < kCodesAtOnce;) {
        const Id offset = code.plus(words, i * words_for_each_k);
        code.prefetch(codes, code.plus(offset, kAheadBytes / kFloatBytes), /*level=*/1);
        const Id loaded = code.load(codes, offset, lanes, {});
        for (const Id level :
             step == 1 ? levels_of(code, loaded, bits) : level_pairs_of(code, loaded)) {
          for (int row = 0; row < rows; ++row) {
            const Id factor =
                code.load(input, code.plus(code.add(code.times(depth, row), k), i), step, {});
            const Id sum = sums[i / step % chains * rows + row];
            code.assign(sum, step == 1 ? code.add(code.read(sum), code.mul(level, factor))
                                       : code.dot_pairs(code.read(sum), factor, level));
          }
          i += step;
        }
      }
    });
    const Id offset = code.add(first_scale, code.times(group, kInterleavedRows));
    code.prefetch(scales, code.plus(offset, kAheadBytes / kFloatBytes / bits), /*level=*/1);
    const Id scale = code.convert(code.load(scales, offset, lanes, {}), DType::Float32);
    for (int row = 0; row < rows; ++row) {
      Id sum = code.read(sums[row]);
      for (int chain = 1; chain < chains; ++chain)
        sum = code.add(sum, code.read(sums[chain * rows + row]));
      code.assign(totals[row], code.add(code.read(totals[row]), code.mul(sum, scale)));
    }
  });

  const Id left = code.sub(columns, column);
  code.either(code.less(left, code.index(lanes)), [&](bool is_partial) {
    for (int row = 0; row < rows; ++row) {
      code.store(out, code.add(code.times(columns, row), column),
                 code.convert(code.read(totals[row]), result),
                 is_partial ? std::optional(code.first_lanes(left, lanes)) : std::nullopt);
    }
  });
  return std::move(code).finish();
}

// A task converts a row, and pads it with zeros.
KernelFunction staging_routine(const QuantizedProblem& problem, KernelCache& cache) {
  const DType staged = staged_type(problem, cache.processor());
  const std::string name = format_text("stage_{}_rows_as_{}", problem.dtype, staged);
  return cache.routine(name, [&] {
    const bool in_pairs = staged == DType::BFloat16;
    const int lanes = in_pairs ? 8 : cache.processor().float_lanes();
    RoutineBuilder code(name);
    const int from = code.input(problem.dtype, "from");
    const Id depth = code.number("depth");
    const int to = code.output(staged, "to");
    const Id padded = code.number("padded");
    const Id zero = code.zeros(staged, lanes);
    const Id from_row = code.mul(code.task_index(), depth);
    const Id to_row = code.mul(code.task_index(), padded);
    code.loop(code.round_down(depth, lanes), padded, code.index(lanes), 0,
              [&](Id k) { code.store(to, code.add(to_row, k), zero, {}); });
    code.for_each_vector(depth, lanes, [&](Id k, std::optional<Id> mask) {
      Id value = code.convert(code.load(from, code.add(from_row, k), lanes, mask), staged);
      if (mask) value = code.select(*mask, value, zero);
      if (in_pairs) value = code.interleave(code.extract(value, 0, 4), code.extract(value, 4, 4));
      code.store(to, code.add(to_row, k), value, {});
    });
    return std::move(code).finish();
  });
}

// A kernel's position is its number of rows less 1.
RoutineFamily& quantized_gemvs(const QuantizedProblem& problem, KernelCache& cache) {
  const DType staged = staged_type(problem, cache.processor());
  const std::string family =
      format_text("gemv_{}_bits_with_{}_to_{}", problem.bits, staged, problem.result_dtype);
  const auto load = [family, staged, bits = problem.bits, result = problem.result_dtype,
                     &cache](std::size_t variant) {
    const int rows = static_cast<int>(variant) + 1;
    const std::string name = format_text("{}_by_{}", family, rows);
    return cache.routine(name, [&] {
      return write_quantized_gemv(name, bits, rows, staged, result,
                                  cache.processor().float_lanes());
    });
  };
  return cache.family(family, most_quantized_rows(cache.processor()), load);
}

}  // namespace

bool QuantizedGemv::suits(const QuantizedProblem& problem, const Processor& processor) {
  if (problem.transposed || problem.dtype == DType::Float64) return false;
  // Beside the GEMM's time on Zen 5, 8 rows take 0.7 and 16 take 0.87. Where only the GEMM
  // multiplies pairs, they take 1.0 and 1.4.
  const bool lacks_pairs =
      has_bfloat16_pairs(problem, processor) && staged_type(problem, processor) == DType::Float32;
  return problem.rows <= (lacks_pairs ? 1 : 2) * most_quantized_rows(processor);
}

void QuantizedGemv::expect_any_size(const QuantizedProblem& problem, KernelCache& cache) {
  if (problem.transposed || problem.dtype == DType::Float64) return;
  quantized_gemvs(problem, cache).expect_any();
  staging_routine(problem, cache);
}

QuantizedGemv::QuantizedGemv(const QuantizedProblem& problem, int threads, KernelCache& cache)
    : problem_(problem),
      lanes_(cache.processor().float_lanes()),
      padded_depth_(problem.groups * problem.group_size()),
      staged_row_bytes_(padded_depth_ * bytes_of(staged_type(problem, cache.processor()))),
      rows_at_once_(even_block(problem.rows, most_quantized_rows(cache.processor()), 1)),
      kernels_(quantized_gemvs(problem, cache)),
      stage_(staging_routine(problem, cache)),
      unit_(std::max<std::int64_t>(lanes_, kInterleavedRows)) {
  kernels_.prepare(rows_at_once_ - 1);
  kernels_.prepare((problem.rows - 1) % rows_at_once_);
  const double cost = static_cast<double>(problem.out_features * padded_depth_) *
                      (kElementCost * problem.bits / 32 + static_cast<double>(problem.rows));
  workers_ = std::min(workers_for(cost, threads), divide_up(problem.out_features, unit_));
  taken_ = workspace_.add(workers_ * kPiecesEach);
  staged_ = workspace_.add_bytes(problem.rows * staged_row_bytes_, workers_);
}

void QuantizedGemv::multiply(const kernels::Arguments& arguments, const std::byte* input,
                             Range columns) const {
  const std::int64_t rows = problem_.rows;
  const std::int64_t width = problem_.out_features;
  // Weights that several kernels read must stay in L1, and so must what an epilogue reads.
  const std::int64_t step = rows > rows_at_once_ ? unit_ : 16 * unit_;
  for (std::int64_t first = columns.begin; first < columns.end; first += step) {
    const Range part = columns.block(first, step);
    for (std::int64_t row = 0; row < rows; row += rows_at_once_) {
      call_routine(kernels_[std::min(rows_at_once_, rows - row) - 1],
                   divide_up(part.size(), lanes_), arguments.operands[QuantizedProblem::kCodes],
                   arguments.operands[QuantizedProblem::kScales], problem_.groups,
                   problem_.group_size(), input + row * staged_row_bytes_,
                   static_cast<std::byte*>(arguments.results[0]) +
                       row * width * bytes_of(problem_.result_dtype),
                   width, first);
    }
    if (const kernels::BlockKernel* epilogue = arguments.blocks.epilogue)
      epilogue->run({first, rows, part.size(), width}, 0);
  }
}

void QuantizedGemv::run(const kernels::Arguments& arguments) const {
  const auto stage = [&](std::int64_t worker) {
    std::byte* input = staged_.bytes_in(arguments.workspace, worker);
    call_routine(stage_, problem_.rows, arguments.operands[QuantizedProblem::kInput],
                 problem_.in_features, input, padded_depth_);
    return input;
  };
  const auto share = [&](std::int64_t worker) {
    return Range{0, problem_.out_features}.part(worker, workers_, unit_);
  };
  if (is_worth_stealing(problem_.out_features * padded_depth_ * problem_.bits / 8, workers_)) {
    return run_stealing(workers_, taken_.in(arguments.workspace),
                        [&](std::int64_t worker, std::int64_t owner, std::int64_t piece) {
                          multiply(arguments, stage(worker), piece_of(share(owner), piece, unit_));
                        });
  }
  parallel_ranges(workers_, [&](std::int64_t begin, std::int64_t end) {
    multiply(arguments, stage(begin), {share(begin).begin, share(end - 1).end});
  });
}

}  // namespace weft::cpu
