#include "jit/cpu/products/winograd_transform.h"

#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "jit/loop/builder.h"

namespace weft::cpu::winograd {
namespace {

using loop::Id;
using Polynomial = std::vector<double>;
using Coefficients = std::vector<Polynomial>;  // A row for each point.

// The interpolation points, which infinity follows. Against the usual 0, 1, -1, 2, -2, these cut
// the relative error from about 2e-6 to about 1e-6.
constexpr std::array<double, kPatchSide - 1> kPoints = {0, 0.625, -0.625, 1.5, -1.5};

// The product of (x - point) over the points, but for number `except`.
Polynomial vanishing_polynomial(std::size_t except) {
  Polynomial result(kPatchSide);
  result[0] = 1;
  for (std::size_t point = 0; point < kPoints.size(); ++point) {
    if (point == except) continue;
    for (std::size_t i = result.size(); i-- > 0;) {
      result[i] = (i > 0 ? result[i - 1] : 0) - kPoints[point] * result[i];
    }
  }
  return result;
}

// B'.
Coefficients input_matrix() {
  Coefficients matrix;
  for (std::size_t point = 0; point < kPatchSide; ++point) {
    matrix.push_back(vanishing_polynomial(point));
  }
  return matrix;
}

// Evaluates a polynomial of `terms` terms at each point: A, or with Lagrange's denominators G.
Coefficients evaluation_matrix(std::size_t terms, bool with_denominators) {
  Coefficients matrix(kPatchSide, Polynomial(terms));
  for (std::size_t point = 0; point < kPoints.size(); ++point) {
    double entry = 1;
    for (const double other : kPoints) {
      if (with_denominators && other != kPoints[point]) entry /= kPoints[point] - other;
    }
    for (std::size_t i = 0; i < terms; ++i, entry *= kPoints[point]) matrix[point][i] = entry;
  }
  matrix.back().back() = 1;
  return matrix;
}

// The rows of the points p and -p are equal at even columns and opposite at odd ones, which halves
// the work of multiplying by the matrix and by its transpose.
class TransformWriter {
 public:
  TransformWriter(const char* name, Coefficients matrix, bool transposed)
      : code_(name, 1), matrix_(std::move(matrix)), transposed_(transposed) {}

  // A task does one vector of channels.
  loop::Kernel write(int lanes) && {
    using Kind = loop::Parameter::Kind;
    const int from = code_.add_parameter(Kind::ReadPointer, DType::Float32, "from");
    const int from_offsets = code_.add_parameter(Kind::ReadPointer, DType::Int64, "from_offsets");
    const int to = code_.add_parameter(Kind::WritePointer, DType::Float32, "to");
    const int to_offsets = code_.add_parameter(Kind::ReadPointer, DType::Int64, "to_offsets");
    const auto index = [&](std::size_t i) { return code_.literal(DType::Int64, std::int64_t(i)); };
    const Id channel = code_.mul(code_.convert(code_.task(), DType::Int64), index(lanes));
    const auto offset = [&](int table, std::size_t i) {
      return code_.add(code_.load(table, index(i), 1, {}), channel);
    };

    const std::size_t side = transposed_ ? matrix_.size() : matrix_.front().size();
    std::vector<std::vector<Id>> columns(side);
    std::vector<Id> line(side);
    for (std::size_t j = 0; j < side; ++j) {
      for (std::size_t i = 0; i < side; ++i) {
        line[i] = code_.load(from, offset(from_offsets, i * side + j), lanes, {});
      }
      columns[j] = apply(line);
    }
    std::size_t written = 0;
    for (std::size_t i = 0; i < columns.front().size(); ++i) {
      for (std::size_t j = 0; j < side; ++j) line[j] = columns[j][i];
      for (const Id value : apply(line)) code_.store(to, offset(to_offsets, written++), value, {});
    }
    return std::move(code_).finish();
  }

 private:
  using Terms = std::vector<std::pair<double, Id>>;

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
    std::vector<Id> result = {row(0, 0, 1)};
    for (std::size_t point = 1; point < kPoints.size(); point += 2) {
      const Id even = row(point, 0, 2);
      const Id odd = row(point, 1, 2);
      result.push_back(code_.add(even, odd));
      result.push_back(code_.sub(even, odd));
    }
    result.push_back(row(kPoints.size(), 0, 1));
    return result;
  }

  std::vector<Id> from_points(const std::vector<Id>& x) {
    std::vector<Id> result;
    for (std::size_t i = 0; i < matrix_.front().size(); ++i) {
      Terms terms = {{matrix_.front()[i], x.front()}, {matrix_.back()[i], x.back()}};
      for (std::size_t point = 1; point < kPoints.size(); point += 2) {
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

  loop::Builder code_;
  Coefficients matrix_;
  bool transposed_;
};

KernelFunction compile(Transform::Kind kind, KernelCache& cache) {
  const auto routine = [&](const char* name, const Coefficients& matrix, bool transposed) {
    const int lanes = cache.processor().float_lanes();
    return cache.routine(name,
                         [&] { return TransformWriter(name, matrix, transposed).write(lanes); });
  };
  const Coefficients g = evaluation_matrix(kWindow, true);
  const Coefficients a = evaluation_matrix(kTileSide, false);
  switch (kind) {
    case Transform::Kind::Input: return routine("winograd_input", input_matrix(), false);
    case Transform::Kind::Filter: return routine("winograd_filter", g, false);
    case Transform::Kind::Output: return routine("winograd_output", a, true);
    case Transform::Kind::OutputGradient: return routine("winograd_output_gradient", a, false);
    case Transform::Kind::FilterGradient: break;
  }
  return routine("winograd_filter_gradient", g, true);
}

}  // namespace

Offsets evenly_spaced(std::int64_t stride) {
  Offsets offsets;
  for (std::int64_t i = 0; i < kPositions; ++i) offsets[i] = i * stride;
  return offsets;
}

Transform::Transform(Kind kind, KernelCache& cache)
    : function_(compile(kind, cache)), lanes_(cache.processor().float_lanes()) {}

void Transform::operator()(const float* from, const Offsets& from_offsets, float* to,
                           const Offsets& to_offsets, std::int64_t channels) const {
  const auto word = [](const void* pointer) { return std::bit_cast<std::uint64_t>(pointer); };
  const std::array arguments = {word(from), word(from_offsets.data()), word(to),
                                word(to_offsets.data())};
  function_(arguments.data(), 0, static_cast<int>(channels) / lanes_);
}

TiledImages::TiledImages(const Shape& shape, Grid grid, std::int64_t side, Grid margin)
    : images_(shape[0]),
      channels_(shape[1]),
      height_(shape[2]),
      width_(shape[3]),
      grid_(grid),
      side_(side),
      margin_(margin) {}

Offsets TiledImages::pixels(std::int64_t tile, std::int64_t padding) const {
  const std::int64_t band = tile / grid_.columns;
  const std::int64_t top = band % grid_.rows * kTileSide - margin_.rows;
  const std::int64_t left = tile % grid_.columns * kTileSide - margin_.columns;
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

// Only what the tiles above and to the left have not brought in already.
void TiledImages::prefetch(const float* data, Range tiles, Range channels,
                           Prefetches& prefetches) const {
  constexpr std::int64_t kOutside = -1;
  for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const Offsets offsets = pixels(tile, kOutside);
    const std::int64_t overlap = side_ - kTileSide;
    const std::int64_t first_row = tile / grid_.columns % grid_.rows == 0 ? 0 : overlap;
    const std::int64_t first_column = tile % grid_.columns == 0 ? 0 : overlap;
    for (std::int64_t y = first_row; y < side_; ++y) {
      for (std::int64_t x = first_column; x < side_; ++x) {
        const std::int64_t offset = offsets[y * side_ + x];
        if (offset != kOutside) prefetches.add(data + offset + channels.begin, channels.size());
      }
    }
  }
}

TiledImages::Grid grid_over(const Shape& shape) {
  return {divide_up(shape[2], kTileSide), divide_up(shape[3], kTileSide)};
}

}  // namespace weft::cpu::winograd
