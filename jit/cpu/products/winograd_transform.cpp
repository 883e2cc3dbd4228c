#include "jit/cpu/products/winograd_transform.h"

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "jit/cpu/products/routine_builder.h"
#include "runtime/base/check.h"

namespace weft::cpu::winograd {
namespace {

using loop::Id;
using Polynomial = std::vector<double>;
using Coefficients = std::vector<Polynomial>;  // A row for each point.

// The interpolation points, which infinity follows: 0 if their number is odd, then pairs of p and
// -p. A search chose them for the least magnification of rounding errors. With tiles of 4 they
// halve the error of the usual 0, 1, -1, 2, -2.
Polynomial points_for(std::int64_t tile_side) {
  const std::array<Polynomial, kLargestTile - kSmallestTile + 1> positive = {
      {{0.625, 1.5}, {0.3125, 0.875, 1.75}, {0.5, 1, 2}, {0.25, 0.6875, 1.125, 2.1875}}};
  Polynomial points(tile_side % 2 == 0 ? 1 : 0);
  for (const double point : positive.at(tile_side - kSmallestTile))
    points.insert(points.end(), {point, -point});
  return points;
}

// The product of (x - point) over the points, but for number `except`.
Polynomial vanishing_polynomial(const Polynomial& points, std::size_t except) {
  Polynomial result(points.size() + 1);
  result[0] = 1;
  for (std::size_t point = 0; point < points.size(); ++point) {
    if (point == except) continue;
    for (std::size_t i = result.size(); i-- > 0;) {
      result[i] = (i > 0 ? result[i - 1] : 0) - points[point] * result[i];
    }
  }
  return result;
}

// B'.
Coefficients input_matrix(const Polynomial& points) {
  Coefficients matrix;
  for (std::size_t point = 0; point <= points.size(); ++point) {
    matrix.push_back(vanishing_polynomial(points, point));
  }
  return matrix;
}

// Evaluates a polynomial of `terms` terms at each point: A, or with Lagrange's denominators G.
Coefficients evaluation_matrix(const Polynomial& points, std::size_t terms,
                               bool with_denominators) {
  Coefficients matrix(points.size() + 1, Polynomial(terms));
  for (std::size_t point = 0; point < points.size(); ++point) {
    double entry = 1;
    for (const double other : points) {
      if (with_denominators && other != points[point]) entry /= points[point] - other;
    }
    for (std::size_t i = 0; i < terms; ++i, entry *= points[point]) matrix[point][i] = entry;
  }
  matrix.back().back() = 1;
  return matrix;
}

// Adds up the magnitudes of a square, a column at a time, for the guard.
class SizeWriter {
 public:
  // `penalties` are the parameters that hold, for each row and each column of the tile, 0 if its
  // outputs are wanted and otherwise infinity.
  // `boost` is the one that holds the factor of a gross size that is squared.
  SizeWriter(loop::Builder& code, Transform::Kind kind, std::array<int, 2> penalties, int boost)
      : code_(code), kind_(kind), penalties_(penalties), boost_(boost) {}

  void add_column(std::vector<Id> column) {
    for (Id& value : column) value = code_.apply(loop::Opcode::Abs, {value});
    if (kind_ == Transform::Kind::Filter) {
      for (const Id value : column) keep_least(least_, value);
    }
    if (kind_ == Transform::Kind::Input) column = add_windows(column);
    Id sum = column.front();
    for (std::size_t i = 1; i < column.size(); ++i) sum = code_.add(sum, column[i]);
    if (kind_ == Transform::Kind::Filter) keep_least(least_column_, sum);
    total_ = total_ ? code_.add(*total_, sum) : sum;
  }

  std::vector<Id> finish() {
    const Id gross = times(kGrossScale, total_.value());
    // An ordinary filter's least tap is about a 16th of its least column, and the allowance is set
    // for that. One with even taps gets no more credit, or its outputs could err by that much more.
    if (kind_ == Transform::Kind::Filter)
      return {gross, lesser(code_, least_.value(), times(1.0 / 16, least_column_.value()))};
    if (kind_ != Transform::Kind::Input) {
      return {square(code_.mul(
          gross, code_.load(boost_, code_.literal(DType::Int64, std::int64_t{0}), 1, {})))};
    }
    for (std::size_t row = 0; row < row_least_.size(); ++row)
      keep_least(least_, code_.add(row_least_[row].value(), penalty(0, row)));
    return {gross, least_.value()};
  }

 private:
  Id times(double factor, Id x) { return code_.mul(code_.literal(DType::Float32, factor), x); }
  // One that is not 0 is rounded up so far that a product of two cannot underflow.
  Id square(Id x) {
    const Id least = code_.literal(DType::Float32, 0x1p-31);
    const Id raised = code_.select(code_.less(x, least), least, x);
    const Id kept = code_.select(code_.less(code_.literal(DType::Float32, 0.0), x), raised, x);
    return code_.mul(kept, kept);
  }
  Id penalty(std::size_t axis, std::size_t i) {
    return code_.load(penalties_[axis], code_.literal(DType::Int64, std::int64_t(i)), 1, {});
  }
  void keep_least(std::optional<Id>& least, Id x) { least = least ? lesser(code_, *least, x) : x; }

  // Element i of three in a row. Of two that follow one another, both take the sum of the same
  // pair.
  Id sum_of_three(std::size_t i, Id a, Id b, Id c) {
    return i % 2 == 0 ? code_.add(a, code_.add(b, c)) : code_.add(code_.add(a, b), c);
  }

  // Accounts for the windows that end at this column. Returns fewer terms with the column's sum.
  std::vector<Id> add_windows(const std::vector<Id>& column) {
    std::vector<Id>& threes = threes_.emplace_back();
    for (std::size_t i = 0; i + kWindow <= column.size(); ++i)
      threes.push_back(sum_of_three(i, column[i], column[i + 1], column[i + 2]));
    row_least_.resize(threes.size());
    for (std::size_t row = 0; threes_.size() >= kWindow && row < threes.size(); ++row) {
      const std::size_t j = threes_.size() - kWindow;
      const Id window = sum_of_three(j, threes_[j][row], threes_[j + 1][row], threes[row]);
      keep_least(row_least_[row], code_.add(window, penalty(1, j)));
    }
    std::vector<Id> terms;
    for (std::size_t i = 0; i < column.size(); i += i < threes.size() ? kWindow : 1)
      terms.push_back(i < threes.size() ? threes[i] : column[i]);
    return terms;
  }

  loop::Builder& code_;
  Transform::Kind kind_;
  std::array<int, 2> penalties_;
  int boost_;
  std::vector<std::vector<Id>> threes_;  // For each column, the sums of three rows.
  std::vector<std::optional<Id>> row_least_;
  std::optional<Id> least_;
  std::optional<Id> least_column_;
  std::optional<Id> total_;
};

// The rows of the points p and -p are equal at even columns and opposite at odd ones, which halves
// the work of multiplying by the matrix and by its transpose.
class TransformWriter {
 public:
  TransformWriter(const std::string& name, Transform::Kind kind, Coefficients matrix)
      : code_(name),
        kind_(kind),
        matrix_(std::move(matrix)),
        transposed_(kind == Transform::Kind::Output || kind == Transform::Kind::FilterGradient) {}

  // A task does one vector of channels.
  loop::Kernel write(int lanes, DType dtype) && {
    const DType from_dtype = transposed_ ? DType::Float32 : dtype;
    const DType to_dtype = transposed_ ? dtype : DType::Float32;
    const int from = code_.input(from_dtype, "from");
    const int from_offsets = code_.table("from_offsets");
    const int to = code_.output(to_dtype, "to");
    const int to_offsets = code_.table("to_offsets");
    const std::array penalties = {code_.input(DType::Float32, "row_penalties"),
                                  code_.input(DType::Float32, "column_penalties")};
    SizeWriter sizes(code_, kind_, penalties, code_.input(DType::Float32, "boost"));
    const Id channel = code_.times(code_.task_index(), lanes);
    const auto offset = [&](int table, std::size_t i) {
      return code_.add(code_.entry(table, code_.index(static_cast<std::int64_t>(i))), channel);
    };

    const std::size_t side = transposed_ ? matrix_.size() : matrix_.front().size();
    std::vector<std::vector<Id>> columns(side);
    std::vector<Id> line(side);
    for (std::size_t j = 0; j < side; ++j) {
      for (std::size_t i = 0; i < side; ++i) {
        line[i] = code_.convert(code_.load(from, offset(from_offsets, i * side + j), lanes, {}),
                                DType::Float32);
      }
      if (!transposed_) sizes.add_column(line);
      columns[j] = apply(line);
    }
    if (!transposed_) {
      std::size_t position = matrix_.size() * matrix_.size();
      for (const Id size : sizes.finish())
        code_.store(to, offset(to_offsets, position++), size, {});
    }
    std::size_t written = 0;
    for (std::size_t i = 0; i < columns.front().size(); ++i) {
      for (std::size_t j = 0; j < side; ++j) line[j] = columns[j][i];
      for (const Id value : apply(line)) {
        code_.store(to, offset(to_offsets, written++), code_.convert(value, to_dtype), {});
      }
    }
    return std::move(code_).finish();
  }

 private:
  using Terms = std::vector<std::pair<double, Id>>;

  std::size_t infinity() const { return matrix_.size() - 1; }
  std::size_t first_pair() const { return infinity() % 2; }

  std::vector<Id> apply(const std::vector<Id>& x) {
    return transposed_ ? from_points(x) : to_points(x);
  }

  std::vector<Id> to_points(const std::vector<Id>& x) {
    const auto row = [&](std::size_t point, std::size_t first, std::size_t step) {
      Terms terms;
      for (std::size_t i = first; i < x.size(); i += step)
        terms.emplace_back(matrix_[point][i], x[i]);
      return combine(terms);
    };
    std::vector<Id> result;
    if (first_pair() > 0) result.push_back(row(0, 0, 1));
    for (std::size_t point = first_pair(); point < infinity(); point += 2) {
      const Id even = row(point, 0, 2);
      const Id odd = row(point, 1, 2);
      result.push_back(code_.add(even, odd));
      result.push_back(code_.sub(even, odd));
    }
    result.push_back(row(infinity(), 0, 1));
    return result;
  }

  std::vector<Id> from_points(const std::vector<Id>& x) {
    std::vector<Id> result;
    for (std::size_t i = 0; i < matrix_.front().size(); ++i) {
      Terms terms;
      if (first_pair() > 0) terms.emplace_back(matrix_.front()[i], x.front());
      terms.emplace_back(matrix_.back()[i], x.back());
      for (std::size_t point = first_pair(); point < infinity(); point += 2) {
        terms.emplace_back(matrix_[point][i], i % 2 == 0 ? code_.add(x[point], x[point + 1])
                                                         : code_.sub(x[point], x[point + 1]));
      }
      result.push_back(combine(terms));
    }
    return result;
  }

  // A term that needs no multiplication goes first, so that every product joins a sum.
  Id combine(Terms terms) {
    std::ranges::stable_partition(terms, [](const auto& term) { return term.first == 1; });
    std::optional<Id> sum;
    for (const auto& [factor, value] : terms) {
      if (factor == 0) continue;
      const Id term = factor == 1 ? value : code_.mul(code_.literal(DType::Float32, factor), value);
      sum = sum ? code_.add(*sum, term) : term;
    }
    return sum.value();
  }

  RoutineBuilder code_;
  Transform::Kind kind_;
  Coefficients matrix_;
  bool transposed_;
};

Coefficients matrix_for(Transform::Kind kind, std::int64_t tile_side) {
  using enum Transform::Kind;
  const Polynomial points = points_for(tile_side);
  if (kind == Input || kind == GradientInput) return input_matrix(points);
  if (kind == Filter || kind == FilterGradient) return evaluation_matrix(points, kWindow, true);
  return evaluation_matrix(points, tile_side, false);
}

KernelFunction compile(Transform::Kind kind, std::int64_t tile_side, KernelCache& cache,
                       DType dtype) {
  static constexpr std::array kStems = {"input",          "filter",          "output",
                                        "gradient_input", "output_gradient", "filter_gradient"};
  const std::string name = format_text(
      "winograd_{}_{}_{}", kStems.at(static_cast<std::size_t>(kind)), tile_side, to_string(dtype));
  return cache.routine(name, [&] {
    return TransformWriter(name, kind, matrix_for(kind, tile_side))
        .write(cache.processor().float_lanes(), dtype);
  });
}

}  // namespace

Offsets evenly_spaced(std::int64_t stride) {
  Offsets offsets;
  for (std::int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = i * stride;
  return offsets;
}

Transform::Transform(Kind kind, std::int64_t tile_side, KernelCache& cache, DType dtype)
    : function_(compile(kind, tile_side, cache, dtype)), lanes_(cache.processor().float_lanes()) {}

void Transform::operator()(const void* from, const Offsets& from_offsets, void* to,
                           const Offsets& to_offsets, std::int64_t channels, Extent wanted,
                           float boost) const {
  // From its element n before the middle, it has n zeros and then infinities.
  static constexpr auto kPenalties = [] {
    std::array<float, 2 * kLargestTile> penalties{};
    std::fill_n(&penalties[kLargestTile], kLargestTile, std::numeric_limits<float>::infinity());
    return penalties;
  }();
  call_routine(function_, static_cast<int>(channels) / lanes_, from, from_offsets.data(), to,
               to_offsets.data(), &kPenalties[kLargestTile - wanted.rows],
               &kPenalties[kLargestTile - wanted.columns], &boost);
}

TiledImages::TiledImages(const Shape& shape, Grid grid, std::int64_t side, Margin margin)
    : images_(shape[0]),
      channels_(shape[1]),
      height_(shape[2]),
      width_(shape[3]),
      grid_(grid),
      side_(side),
      margin_(margin) {}

Offsets TiledImages::pixels(std::int64_t tile, std::int64_t padding) const {
  const std::int64_t band = tile / grid_.columns;
  const std::int64_t top = band % grid_.rows * grid_.tile_side - margin_.rows;
  const std::int64_t left = tile % grid_.columns * grid_.tile_side - margin_.columns;
  const std::int64_t image_top = band / grid_.rows * height_;
  Offsets offsets;
  std::int64_t* to = offsets.data();
  for (std::int64_t y = top; y < top + side_; ++y) {
    const std::int64_t width = y >= 0 && y < height_ ? width_ : 0;
    std::int64_t offset = ((image_top + y) * width_ + left) * channels_;
    for (std::int64_t x = left; x < left + side_; ++x, offset += channels_) {
      *to++ = x >= 0 && x < width ? offset : padding;
    }
  }
  return offsets;
}

Extent TiledImages::extent(std::int64_t tile) const {
  const std::int64_t side = grid_.tile_side;
  return {std::min(side, height_ - tile / grid_.columns % grid_.rows * side),
          std::min(side, width_ - tile % grid_.columns * side)};
}

Range TiledImages::fresh_pixels(Range tiles, std::int64_t margin, std::int64_t size) const {
  const std::int64_t overlap = side_ - grid_.tile_side;
  const std::int64_t first = tiles.begin * grid_.tile_side - margin;
  return {std::max<std::int64_t>(0, tiles.begin == 0 ? first : first + overlap),
          std::min(size, tiles.end * grid_.tile_side - margin + overlap)};
}

TiledImages::Grid grid_over(const Shape& shape, std::int64_t tile_side) {
  return {divide_up(shape[2], tile_side), divide_up(shape[3], tile_side), tile_side};
}

}  // namespace weft::cpu::winograd
