#include "jit/cpu/products/partial_sums.h"

#include <string>

#include "jit/cpu/products/routine_builder.h"

namespace weft::cpu {
namespace {

using loop::Id;

loop::Kernel write_kernel(const std::string& name, DType part, DType result, int lanes) {
  RoutineBuilder code(name);
  const int from = code.input(part, "from");
  const Id parts = code.number("parts");
  const Id stride = code.number("stride");
  const Id count = code.number("count");
  const int to = code.output(result, "to");
  code.for_each_vector(count, lanes, [&](Id first, std::optional<Id> mask) {
    const auto load = [&](Id i) {
      const Id offset = code.add(first, code.mul(i, stride));
      return code.convert(code.load(from, offset, lanes, mask), DType::Float64);
    };
    const Id total = code.variable(load(code.index(0)));
    code.loop(code.index(1), parts, code.index(1), 0,
              [&](Id i) { code.assign(total, code.add(code.read(total), load(i))); });
    code.store(to, first, code.convert(code.read(total), result), mask);
  });
  return std::move(code).finish();
}

}  // namespace

PartialSums::PartialSums(DType part, DType result, KernelCache& cache)
    : part_bytes_(bytes_of(part)), result_bytes_(bytes_of(result)) {
  const std::string name = "add_" + to_string(part) + "_to_" + to_string(result);
  function_ = cache.routine(
      name, [&] { return write_kernel(name, part, result, cache.processor().float_lanes()); });
}

PartialSums::Parts PartialSums::from(Parts parts, std::int64_t first) const {
  parts.first = static_cast<const std::byte*>(parts.first) + first * part_bytes_;
  return parts;
}

void PartialSums::add(const Parts& parts, std::int64_t elements, void* to) const {
  call_routine(function_, 1, parts.first, parts.count, parts.stride / part_bytes_, elements, to);
}

void PartialSums::add_in_parallel(const Parts& parts, std::int64_t elements, void* to) const {
  share_pass(elements, elements * parts.count, [&](Range own) {
    add(from(parts, own.begin), own.size(),
        static_cast<std::byte*>(to) + own.begin * result_bytes_);
  });
}

void PartialSums::finish(const Parts& parts, const Product& product,
                         const kernels::ProductOperands& operands) const {
  // The epilogue finds this many elements in L1.
  constexpr std::int64_t kElementsAtOnce = 2048;
  const std::int64_t rows = product.batch.size() * product.m;
  share_pass(rows, rows * product.n * parts.count, [&](Range own) {
    std::int64_t done = own.begin * product.n;
    const auto finish_run = [&](std::int64_t first, std::int64_t count) {
      add(from(parts, done), count, static_cast<std::byte*>(operands.out) + first * result_bytes_);
      done += count;
    };
    for_each_piece(own, product.m, divide_up(kElementsAtOnce, product.n),
                   [&](std::int64_t index, Range piece) {
                     const std::int64_t origin = product.batch[index].c;
                     product.c.for_each_run(origin, piece, {0, product.n}, finish_run);
                     if (const kernels::BlockKernel* epilogue = operands.blocks.epilogue)
                       epilogue->run(product.c.rectangle(origin, piece, {0, product.n}), 0);
                   });
  });
}

}  // namespace weft::cpu
