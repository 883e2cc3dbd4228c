#include "jit/cpu/attention/row_routines.h"

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "jit/cpu/products/routine_builder.h"
#include "jit/loop/arithmetic.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using loop::Id;
using loop::Opcode;
using Lanes = std::optional<Id>;  // Those of a vector that count, unless all do.

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// All that a routine's code depends on.
struct RowVariant {
  RowVariant(const kernels::AttentionProblem& problem, const Format& format,
             const Processor& processor)
      : dtype(problem.dtype()),
        weight(format.panel),
        sum(format.sum),
        lanes(format.lanes(processor)),
        has_quick_exp(sum == DType::Float32 && processor.vector_bytes >= 32),
        drops(problem.dropout.has_value()) {
    if (!problem.mask) return;
    mask = problem.mask->dtype;
    mask_has_keys = problem.mask->strides.back() != 0;
  }

  bool adds_mask() const { return mask && mask != DType::Bool; }
  bool has_remainder() const { return dtype != sum; }
  std::string types() const { return format_text("{}_{}", dtype, weight); }
  std::string options() const {
    return format_text("{}{}{}", mask ? format_text("_{}_mask", *mask) : "",
                       mask && !mask_has_keys ? "_of_rows" : "", drops ? "_dropout" : "");
  }

  DType dtype;
  DType weight;
  DType sum;
  int lanes;
  bool has_quick_exp;
  bool drops;
  std::optional<DType> mask;
  bool mask_has_keys = false;
};

class RowWriter : public RoutineBuilder {
 public:
  RowWriter(std::string name, const RowVariant& of)
      : RoutineBuilder(std::move(name)), variant(of) {}

  Id real(double value) { return literal(variant.sum, value); }
  Id reals(double value) { return splat(real(value), variant.lanes); }
  Id first(int pointer) { return load(pointer, index(0), 1, {}); }
  Id load_wide(int pointer, Id offset, Lanes lanes = {}) {
    return convert(load(pointer, offset, variant.lanes, lanes), variant.sum);
  }
  Id exp(Id x) { return apply(variant.has_quick_exp ? Opcode::QuickExp : Opcode::Exp, {x}); }
  Id equal(Id a, Id b) { return apply(Opcode::Equal, {a, b}); }
  // One instruction, since it may pass over a NaN. That reaches the total instead.
  Id higher(Id a, Id b) { return select(less(a, b), b, a); }
  Id lower(Id a, Id b) { return select(less(b, a), b, a); }
  Id highest_lane(Id vector) {
    for (int half = type(vector).lanes / 2; half > 0; half /= 2)
      vector = higher(extract(vector, 0, half), extract(vector, half, half));
    return vector;
  }
  // What to subtract from a row's scores.
  Id shift_for(Id peak) { return select(equal(peak, real(kHidden)), real(0), peak); }
  // What dropout multiplies the weights that it keeps by.
  Id survivors_share(int probability) {
    const Id one = literal(DType::Float64, 1.0);
    const Id p = first(probability);
    return select(less(p, one), convert(apply(Opcode::Div, {one, sub(one, p)}), variant.sum),
                  real(0));
  }
  void for_whole_vectors(Id begin, Id end, const std::function<void(Id)>& body) {
    loop(begin, end, index(variant.lanes), 0, body);
  }

  const RowVariant& variant;
};

// The parameters of a ScoreRows, for the task's row.
class ScoreReader {
 public:
  explicit ScoreReader(RowWriter& code) : code_(code) {}

  Id scale() { return code_.first(scale_); }
  Id survivors_share() { return code_.survivors_share(dropout_p_); }
  // Where `key` is in a buffer that is laid out as the products are.
  Id place(Id key) { return code_.add(code_.mul(code_.task_index(), stride_), key); }

  void for_each_vector(const std::function<void(Id, Lanes)>& body) {
    code_.for_each_vector(seen(), variant_.lanes, body);
  }

  // Zeros from where for_each_vector() ends.
  void pad(int pointer) {
    const Id end = code_.round_down(code_.plus(seen(), variant_.lanes - 1), variant_.lanes);
    code_.for_whole_vectors(end, padded_, [&](Id key) {
      code_.store(pointer, place(key), code_.convert(code_.reals(0), variant_.weight), {});
    });
  }

  Id scores(Id key, Lanes lanes) {
    // Adding 0 keeps the product from being fused with a later subtraction of the peak, which would
    // leave the highest score's rounding error in place of 0.
    const Id bias =
        variant_.adds_mask() ? code_.convert(mask(key, lanes), variant_.sum) : code_.real(0);
    const Id product = code_.load_wide(products_, place(key));
    return unless_hidden(code_.add(code_.mul(product, scale()), bias), kHidden, key, lanes);
  }

  Id unless_hidden(Id value, double filler, Id key, Lanes lanes) {
    if (variant_.mask == DType::Bool)
      value = code_.select(mask(key, lanes), value, code_.real(filler));
    return lanes ? code_.select(*lanes, value, code_.real(filler)) : value;
  }

  // As the dropout op draws.
  Id survives(Id key) {
    constexpr std::int64_t kBits = 24;
    const Id row = code_.add(code_.first(offset_), code_.entry(first_scores_, code_.task_index()));
    const Id counters = code_.ramp(code_.add(row, code_.add(first_key_, key)), variant_.lanes);
    const Id bits = code_.apply(
        Opcode::ShiftRight,
        {loop::emit_random_bits(code_, code_.first(seed_), counters), code_.index(64 - kBits)});
    const Id draws = code_.convert(code_.convert(bits, DType::Int32), DType::Float32);
    const Id least = code_.mul(code_.convert(code_.first(dropout_p_), DType::Float32),
                               code_.literal(DType::Float32, double{1 << kBits}));
    return code_.apply(Opcode::LessEqual, {least, draws});
  }

 private:
  Id seen() {
    const Id reach = code_.sub(code_.entry(reaches_, code_.task_index()), first_key_);
    return code_.higher(code_.lower(reach, keys_), code_.index(0));
  }

  Id mask(Id key, Lanes lanes) {
    const Id row = code_.entry(mask_rows_, code_.task_index());
    if (!variant_.mask_has_keys) return code_.load(mask_, row, 1, {});
    return code_.load(mask_, code_.add(code_.add(row, first_key_), key), variant_.lanes, lanes);
  }

  RowWriter& code_;
  const RowVariant& variant_ = code_.variant;
  int products_ = code_.input(variant_.sum, "products");
  Id stride_ = code_.number("stride");
  int scale_ = code_.input(variant_.sum, "scale");
  int mask_ = code_.input(variant_.mask.value_or(DType::Bool), "mask");
  int mask_rows_ = code_.table("mask_rows");
  int reaches_ = code_.table("reaches");
  int dropout_p_ = code_.input(DType::Float64, "dropout_p");
  int seed_ = code_.table("seed");
  int offset_ = code_.table("offset");
  int first_scores_ = code_.table("first_scores");
  Id first_key_ = code_.number("first_key");
  Id keys_ = code_.number("keys");
  Id padded_ = code_.number("padded");
};

// Those of a RunningRows.
struct RunningRow {
  Id peak() const { return code.load(peaks, code.task_index(), 1, {}); }
  Id totals_at() const { return code.times(code.task_index(), code.variant.lanes); }
  Id total() const { return code.load_wide(totals, totals_at()); }
  Id output_at(Id column) const { return code.add(code.mul(code.task_index(), columns), column); }
  Id output(Id column) const { return code.load_wide(outputs, output_at(column)); }

  // Gives the row a new peak and totals, and each vector of the output the value `update(column)`.
  void set(Id new_peak, Id new_totals, const std::function<Id(Id)>& update) const {
    code.store(peaks, code.task_index(), new_peak, {});
    code.store(totals, totals_at(), new_totals, {});
    code.for_whole_vectors(code.index(0), columns, [&](Id column) {
      code.store(outputs, output_at(column), update(column), {});
    });
  }

  RowWriter& code;
  int peaks = code.output(code.variant.sum, "peaks");
  int totals = code.output(code.variant.sum, "totals");
  int outputs = code.output(code.variant.sum, "outputs");
  Id columns = code.number("columns");
};

// Those of a TensorRows.
struct TensorRow {
  Id at(Id column) const { return code.add(code.entry(rows, code.task_index()), column); }
  Id scalar() const { return code.load(data, at(code.index(0)), 1, {}); }
  void set_scalar(Id value) const { code.store(data, at(code.index(0)), value, {}); }

  RowWriter& code;
  int data;
  int rows = code.table("rows");
};

void write_rows(RowWriter& code, const WeighRows* /*tag*/) {
  const RowVariant& variant = code.variant;
  ScoreReader reader(code);
  const RunningRow running{code};
  const int weights = code.output(variant.weight, "weights");

  const Id old_peak = running.peak();
  const Id peaks = code.variable(code.splat(old_peak, variant.lanes));
  reader.for_each_vector([&](Id key, Lanes lanes) {
    code.assign(peaks, code.higher(code.read(peaks), reader.scores(key, lanes)));
  });
  const Id peak = code.highest_lane(code.read(peaks));
  const Id shift = code.shift_for(peak);

  const Id total = code.variable(code.reals(0));
  reader.for_each_vector([&](Id key, Lanes lanes) {
    // The total is of the weights as rounded, so that equal values give that value.
    const Id exact = code.exp(code.sub(reader.scores(key, lanes), shift));
    Id weight = code.convert(exact, variant.weight);
    code.assign(total, code.add(code.read(total), code.convert(weight, variant.sum)));
    if (variant.drops) {
      weight = code.convert(code.select(reader.survives(key), exact, code.real(0)), variant.weight);
    }
    code.store(weights, reader.place(key), weight, {});
  });
  reader.pad(weights);

  const Id shrink = code.exp(code.splat(code.sub(old_peak, shift), variant.lanes));
  running.set(peak, code.add(code.mul(running.total(), shrink), code.read(total)),
              [&](Id column) { return code.mul(running.output(column), shrink); });
}

void write_rows(RowWriter& code, const MergeRows* /*tag*/) {
  const RunningRow into{code};
  const RunningRow other{code};
  const Id peak = code.higher(into.peak(), other.peak());
  const auto share_of = [&](const RunningRow& part) {
    return code.exp(code.splat(code.sub(part.peak(), code.shift_for(peak)), code.variant.lanes));
  };
  const Id own_share = share_of(into);
  const Id other_share = share_of(other);
  const auto mixed = [&](Id own, Id others) {
    return code.add(code.mul(own, own_share), code.mul(others, other_share));
  };
  into.set(peak, mixed(into.total(), other.total()),
           [&](Id column) { return mixed(into.output(column), other.output(column)); });
}

void write_rows(RowWriter& code, const FinishRows* /*tag*/) {
  const RowVariant& variant = code.variant;
  const RunningRow running{code};
  const int dropout_p = code.input(DType::Float64, "dropout_p");
  const Id columns = code.number("columns");
  const TensorRow output{code, code.output(variant.dtype, "output")};
  const TensorRow remainder{code, code.output(variant.dtype, "remainder")};
  const TensorRow logsumexp{code, code.output(variant.sum, "logsumexp")};
  const TensorRow peak{code, code.output(variant.sum, "peak")};

  const Id sum = code.sum_of_lanes(running.total());
  const Id total = code.select(code.equal(sum, code.real(0)), code.real(1), sum);
  const Id factor = code.apply(
      Opcode::Div, {variant.drops ? code.survivors_share(dropout_p) : code.real(1), total});
  code.for_each_vector(columns, variant.lanes, [&](Id column, Lanes lanes) {
    const Id exact = code.mul(running.output(column), factor);
    const Id rounded = code.convert(exact, variant.dtype);
    code.store(output.data, output.at(column), rounded, lanes);
    if (!variant.has_remainder()) return;
    const Id rest = code.sub(exact, code.convert(rounded, variant.sum));
    code.store(remainder.data, remainder.at(column), code.convert(rest, variant.dtype), lanes);
  });

  const Id shift = code.shift_for(running.peak());
  const Id logarithm = code.apply(Opcode::Log, {total});
  logsumexp.set_scalar(variant.adds_mask() ? logarithm : code.add(shift, logarithm));
  if (variant.adds_mask()) peak.set_scalar(shift);
}

void write_rows(RowWriter& code, const MeanRows* /*tag*/) {
  const RowVariant& variant = code.variant;
  const TensorRow output{code, code.input(variant.dtype, "output")};
  const TensorRow remainder{code, code.input(variant.dtype, "remainder")};
  const TensorRow gradient{code, code.input(variant.dtype, "gradient")};
  const Id columns = code.number("columns");
  const int means = code.output(variant.sum, "means");

  const Id sum = code.variable(code.reals(0));
  code.for_each_vector(columns, variant.lanes, [&](Id column, Lanes lanes) {
    const auto read = [&](const TensorRow& row) {
      return code.load_wide(row.data, row.at(column), lanes);
    };
    const Id exact =
        variant.has_remainder() ? code.add(read(output), read(remainder)) : read(output);
    const Id before = code.read(sum);
    const Id after = code.add(before, code.mul(exact, read(gradient)));
    code.assign(sum, lanes ? code.select(*lanes, after, before) : after);
  });
  code.store(means, code.task_index(), code.sum_of_lanes(code.read(sum)), {});
}

void write_rows(RowWriter& code, const UnweighRows* /*tag*/) {
  const RowVariant& variant = code.variant;
  ScoreReader reader(code);
  const TensorRow logsumexp{code, code.input(variant.sum, "logsumexp")};
  const TensorRow peak{code, code.input(variant.sum, "peak")};
  const Id mean = code.entry(code.input(variant.sum, "means"), code.task_index());
  const int of_weights = code.input(variant.sum, "of_weights");
  const int weights = code.output(variant.weight, "weights");
  const int of_products = code.output(variant.weight, "of_products");

  reader.for_each_vector([&](Id key, Lanes lanes) {
    Id scores = reader.scores(key, lanes);
    if (variant.adds_mask()) scores = code.sub(scores, peak.scalar());
    const Id weight = code.exp(code.sub(scores, logsumexp.scalar()));
    Id kept = weight;
    Id of_weight = code.load_wide(of_weights, reader.place(key));
    if (variant.drops) {
      const Id share = code.select(reader.survives(key), reader.survivors_share(), code.real(0));
      kept = code.mul(kept, share);
      of_weight = code.mul(of_weight, share);
    }
    const Id gradient = reader.unless_hidden(
        code.mul(code.mul(weight, reader.scale()), code.sub(of_weight, mean)), 0, key, lanes);
    code.store(weights, reader.place(key), code.convert(kept, variant.weight), {});
    code.store(of_products, reader.place(key), code.convert(gradient, variant.weight), {});
  });
  reader.pad(weights);
  reader.pad(of_products);
}

void write_rows(RowWriter& code, const StoreRows* /*tag*/) {
  const int from = code.input(code.variant.sum, "from");
  const Id from_row = code.mul(code.number("from_stride"), code.task_index());
  const Id columns = code.number("columns");
  const int to = code.output(code.variant.dtype, "to");
  const Id to_row = code.mul(code.number("to_stride"), code.task_index());
  code.for_each_vector(columns, code.variant.lanes, [&](Id column, Lanes lanes) {
    const Id sums = code.load_wide(from, code.add(from_row, column));
    code.store(to, code.add(to_row, column), code.convert(sums, code.variant.dtype), lanes);
  });
}

std::string purpose_of(const RowVariant& v, const WeighRows* /*tag*/) {
  return "weigh" + v.options();
}
std::string purpose_of(const RowVariant& v, const FinishRows* /*tag*/) {
  return "finish" + v.options();
}
std::string purpose_of(const RowVariant& v, const UnweighRows* /*tag*/) {
  return "unweigh" + v.options();
}
std::string purpose_of(const RowVariant& /*v*/, const MergeRows* /*tag*/) { return "merge"; }
std::string purpose_of(const RowVariant& /*v*/, const MeanRows* /*tag*/) { return "mean"; }
std::string purpose_of(const RowVariant& /*v*/, const StoreRows* /*tag*/) { return "store"; }

}  // namespace

template <typename Arguments>
RowRoutine<Arguments>::RowRoutine(const kernels::AttentionProblem& problem, const Format& format,
                                  KernelCache& cache) {
  const Arguments* const tag = nullptr;
  const RowVariant variant(problem, format, cache.processor());
  const std::string name =
      format_text("attention_{}_{}", purpose_of(variant, tag), variant.types());
  function_ = cache.routine(name, [&] {
    RowWriter code(name, variant);
    write_rows(code, tag);
    return std::move(code).finish();
  });
}

template class RowRoutine<WeighRows>;
template class RowRoutine<MergeRows>;
template class RowRoutine<FinishRows>;
template class RowRoutine<MeanRows>;
template class RowRoutine<UnweighRows>;
template class RowRoutine<StoreRows>;

}  // namespace weft::cpu
