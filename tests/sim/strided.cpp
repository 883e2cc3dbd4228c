#include "tests/sim/strided.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/types/number.h"
#include "tests/sim/state.h"

namespace weft::sim {
namespace {

// Calls visit(row-major index, offset in memory) for each element.
template <typename Visit>
void for_each_element(const Strided& tensor, Visit visit) {
  const std::int64_t length = tensor.sizes.back();
  const std::int64_t stride = tensor.strides.back();
  const std::int64_t rows = tensor.elements() / length;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t start = 0;
    std::int64_t rest = row;
    for (std::size_t dim = tensor.sizes.size() - 1; dim-- > 0; rest /= tensor.sizes[dim]) {
      start += rest % tensor.sizes[dim] * tensor.strides[dim];
    }
    for (std::int64_t i = 0; i < length; ++i) visit(row * length + i, start + i * stride);
  }
}

float round_to_tf32(float value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1FFFU);
}

bool overlap(Address a, std::size_t a_bytes, Address b, std::size_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && a < b + b_bytes && b < a + a_bytes;
}

}  // namespace

std::int64_t Strided::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return count;
}

std::size_t Strided::bytes() const {
  std::int64_t last = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * strides[dim];
  return (last + 1) * element_size(dtype);
}

std::vector<double> load(const Actor& actor, const Strided& tensor, bool tf32) {
  const void* data = touch(actor, tensor.address, tensor.bytes(), Access::Read);
  std::vector<double> values(tensor.elements());
  for_each_element(tensor, [&](std::int64_t index, std::int64_t offset) {
    if (tensor.dtype == DType::Float32) {
      const float value = static_cast<const float*>(data)[offset];
      values[index] = tf32 ? round_to_tf32(value) : value;
    } else {
      values[index] = as_real(load_element(tensor.dtype, data, offset));
    }
  });
  return values;
}

void store(const Actor& actor, const Strided& tensor, std::span<const double> values) {
  void* data = touch(actor, tensor.address, tensor.bytes(), Access::Write);
  for_each_element(tensor, [&](std::int64_t index, std::int64_t offset) {
    store_element(tensor.dtype, data, offset, values[index]);
  });
}

void scribble(const Actor& actor, Address workspace, std::size_t bytes) {
  if (bytes > 0) std::memset(touch(actor, workspace, bytes, Access::Write), kPoison, bytes);
}

void require_disjoint(const Strided& a, const Strided& b, const Strided& out, Address workspace,
                      std::size_t workspace_bytes) {
  for (const Strided* operand : {&a, &b, &out}) {
    require(!overlap(operand->address, operand->bytes(), workspace, workspace_bytes),
            "the workspace overlaps an operand");
    require(
        operand == &out || !overlap(operand->address, operand->bytes(), out.address, out.bytes()),
        "the result overlaps an input");
  }
}

double dot(const double* a, const double* b, std::int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void add_scaled(double* y, double a, const double* x, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) y[i] += a * x[i];
}

}  // namespace weft::sim
