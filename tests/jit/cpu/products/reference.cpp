// The loops that products are checked against. Unlike the tests, they are compiled with
// optimisation.
#include <optional>

#include "jit/cpu/products/blocks.h"
#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

// The pixel of x that `tap` of the window over y's `pixel` reads, unless that is padding.
std::optional<int64_t> source_pixel(const ConvolutionProblem& p, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t scale = 1;
  for (std::size_t d = p.x.size() - 1; d >= 2; --d) {
    const int64_t at =
        pixel % p.y[d] * p.stride[d - 2] - p.padding[d - 2] + tap % p.w[d] * p.dilation[d - 2];
    if (at < 0 || at >= p.x[d]) return std::nullopt;
    source += at * scale;
    scale *= p.x[d];
    pixel /= p.y[d];
    tap /= p.w[d];
  }
  return source + pixel * scale;
}

}  // namespace

std::vector<double> convolve(const ConvolutionProblem& p, const std::vector<double>& first,
                             const std::vector<double>& second) {
  // x, w and y: the result starts as zeros, and gets the products of the other two.
  static constexpr int kRoles[3][3] = {{0, 1, 2}, {2, 1, 0}, {2, 0, 1}};
  const auto [a, b, out] = kRoles[static_cast<int>(p.kind)];
  std::array<std::vector<double>, 3> values;
  values[a] = first;
  values[b] = second;
  values[out].resize(kernels::operand_sizes(p)[2]);
  const int64_t filters = p.w[0];
  const int64_t depth = p.w[1];
  const int64_t taps = p.w.numel() / filters / depth;
  for (int64_t pixel = 0; pixel < p.y.numel() / filters; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const auto source = source_pixel(p, pixel, tap);
      for (int64_t k = 0; source && k < filters; ++k) {
        double* const at[3] = {&values[0][*source * p.x[1] + k / (filters / p.groups) * depth],
                               &values[1][(k * taps + tap) * depth],
                               &values[2][pixel * filters + k]};
        for (int64_t c = 0; c < depth; ++c) {
          at[out][out == 2 ? 0 : c] += at[a][a == 2 ? 0 : c] * at[b][c];
        }
      }
    }
  }
  return values[out];
}

void CopyingKernel::run_on(const void* moved, const kernels::Rectangle& part,
                           int64_t worker) const {
  const int64_t bytes = stream_.element_bytes;
  for (int64_t row = 0; row < part.rows; ++row) {
    const int64_t start = (part.first + row * part.stride) * bytes;
    auto* to = static_cast<std::uint8_t*>(to_) + start;
    std::memmove(to, cpu::shifted(moved == nullptr ? from_ : moved, start), part.columns * bytes);
    for (int64_t i = 1; negates_ && i <= part.columns; ++i) to[i * bytes - 1] ^= 0x80;
  }
  elements_ += part.rows * part.columns;
  workers_ |= std::uint64_t{1} << worker;
}

Array run_in_bands(const ProductCall& call, const Case& test, const Buffer* packed) {
  const kernels::Banded& banded = *call.banded();
  const kernels::Banded::Form form = banded.form();
  Array result(test.dtype, form.elements);
  const Buffer workspace(Device::cpu(), call.workspace_bytes() + 1);
  const Fenced a(test.a);
  const std::array<const void*, 2> operands = {a.data(), test.b.data()};
  const std::array results = {result.data()};
  const int64_t length = round_up(divide_up(form.elements, 5), form.unit);
  for (int64_t first = 0; first < form.elements; first += length) {
    const kernels::Band band{first, std::min(first + length, form.elements)};
    if (form.reads_bands) {
      const auto bytes = static_cast<int64_t>(element_size(test.a.dtype()));
      const auto [begin, end] = banded.operand_band(band);
      std::memset(a.data(), 0xFF, test.a.size() * bytes);
      std::memcpy(cpu::shifted(a.data(), begin * bytes), cpu::shifted(test.a.data(), begin * bytes),
                  (end - begin) * bytes);
    }
    banded.run_band({.operands = operands,
                     .results = results,
                     .workspace = workspace.data(),
                     .packed = packed == nullptr ? nullptr : packed->data()},
                    band, first / length % form.workers);
  }
  return result;
}

double small_integer(DType dtype, std::mt19937& generator) {
  if (is_floating_point(dtype)) return static_cast<double>(generator() % 3) - 1;
  return static_cast<double>(generator() % 256) - (dtype == DType::Int8 ? 128 : 0);
}

double random_value(DType dtype, std::mt19937& generator) {
  if (!is_floating_point(dtype)) return small_integer(dtype, generator);
  return as_real(round_to(dtype, std::normal_distribution<double>()(generator)));
}

Case case_of(const ConvolutionProblem& p, Draw draw) {
  std::mt19937 generator(1);
  const kernels::OperandSizes sizes = kernels::operand_sizes(p);
  std::vector<double> a(sizes[0]);
  std::vector<double> b(sizes[1]);
  for (std::vector<double>* values : {&a, &b}) {
    for (double& value : *values) value = draw(p.dtype, generator);
  }
  return {p.result_type(), array_of(p.dtype, a), array_of(p.dtype, b), convolve(p, a, b)};
}

Case case_of(const MatmulProblem& p, Draw draw) {
  struct Matrices {
    Matrices(const kernels::Strided& tensor, int64_t batch)
        : values(extent_of(tensor), std::nan("")),
          starts(batch),
          row_stride(tensor.strides.end()[-2]),
          column_stride(tensor.strides.back()) {
      for (int64_t i = 0; i < batch; ++i) {
        int64_t rest = i;
        for (std::size_t d = tensor.shape.size() - 2; d-- > 0; rest /= tensor.shape[d])
          starts[i] += rest % tensor.shape[d] * tensor.strides[d];
      }
    }
    double* at(int64_t i, int64_t row, int64_t column) {
      return values.data() + starts[i] + row * row_stride + column * column_stride;
    }

    std::vector<double> values;
    std::vector<int64_t> starts;
    int64_t row_stride;
    int64_t column_stride;
  };
  const std::array tensors = tensors_of(p);
  Matrices a(tensors[0], p.batch);
  Matrices b(tensors[1], p.batch);
  Matrices out(tensors[2], p.batch);
  std::mt19937 generator(1);
  for (int64_t i = 0; i < p.batch * p.k; ++i) {
    for (int64_t row = 0; row < p.m; ++row)
      *a.at(i / p.k, row, i % p.k) = draw(tensors[0].dtype, generator);
    for (int64_t column = 0; column < p.n; ++column)
      *b.at(i / p.k, i % p.k, column) = draw(tensors[1].dtype, generator);
  }
  for (int64_t i = 0; i < p.batch * p.m; ++i) {
    for (int64_t column = 0; column < p.n; ++column) {
      const double* left = a.at(i / p.m, i % p.m, 0);
      const double* right = b.at(i / p.m, 0, column);
      double sum = 0;
      for (int64_t l = 0; l < p.k; ++l) sum += left[l * a.column_stride] * right[l * b.row_stride];
      *out.at(i / p.m, i % p.m, column) = sum;
    }
  }
  return {tensors[2].dtype, array_of(tensors[0].dtype, a.values),
          array_of(tensors[1].dtype, b.values), out.values};
}

double relative_error(const Array& result, const std::vector<double>& wanted) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    if (std::isnan(wanted[i]) && std::isnan(result.real(i))) continue;
    error += std::pow(result.real(i) - wanted[i], 2);
    norm += wanted[i] * wanted[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace weft::testing
