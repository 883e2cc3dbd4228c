// Tensors as text, in PyTorch's format.
#include <weft/print_options.h>
#include <weft/tensor.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <mutex>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/fork.h"

namespace weft {
namespace {

constinit ForkSafeMutex options_mutex;
constinit PrintOptions current_options;

constexpr std::int64_t kMaxPrecision = 100;
constexpr std::string_view kPrefix = "tensor(";
constexpr std::int64_t kEllipsis = -1;

// The one notation that suits all of `values`.
class Notation {
 public:
  Notation(DType dtype, const std::vector<Number>& values, const PrintOptions& options)
      : dtype_(dtype), precision_(options.precision) {
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    std::vector<Number> measured;
    for (const Number value : values) {
      const double size = std::abs(as_real(value));
      if (is_floating_point(dtype) && (size == 0 || !std::isfinite(size))) continue;
      least = std::min(least, size);
      most = std::max(most, size);
      whole_ = whole_ && size == std::ceil(size);
      measured.push_back(value);
    }
    scientific_ = !measured.empty() &&
                  options.sci_mode.value_or(most / least > 1000 || most > 1e8 || least < 1e-4);
    for (const Number value : measured) width_ = std::max(width_, bare(value).size());
  }

  std::size_t width() const { return width_; }
  std::string padded(Number value) const { return format_text("{:>{}}", bare(value), width_); }

 private:
  std::string bare(Number value) const {
    if (dtype_ == DType::Bool) return as_real(value) != 0 ? "true" : "false";
    if (!is_floating_point(dtype_)) return std::to_string(std::get<std::int64_t>(value));
    const double real = as_real(value);
    if (std::isnan(real)) return "nan";
    if (scientific_ || std::isinf(real)) return format_text("{:.{}e}", real, precision_);
    return whole_ ? format_text("{:.0f}.", real) : format_text("{:.{}f}", real, precision_);
  }

  DType dtype_;
  std::int64_t precision_;
  bool whole_ = true;
  bool scientific_ = false;
  std::size_t width_ = 1;
};

class Printer {
 public:
  Printer(const ir::TensorType& type, const Layout& layout, const void* data,
          const PrintOptions& options)
      : type_(type), strides_(layout.strides(type.shape)), data_(data), options_(options) {}

  std::string text() const {
    std::vector<Number> values;
    collect(0, 0, values);
    std::string out;
    print(0, 0, Notation(type_.dtype, values, options_), out);
    return out;
  }

 private:
  // The indices to show along `dim`.
  std::vector<std::int64_t> shown(std::size_t dim) const {
    const std::int64_t size = type_.shape[dim];
    const std::int64_t edge = options_.edgeitems;
    const bool cut = type_.shape.numel() > options_.threshold && size - edge > edge;
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0; i < (cut ? edge : size); ++i) indices.push_back(i);
    if (!cut) return indices;
    indices.push_back(kEllipsis);
    for (std::int64_t i = size - edge; i < size; ++i) indices.push_back(i);
    return indices;
  }

  void collect(std::size_t dim, std::int64_t at, std::vector<Number>& values) const {
    if (dim == type_.rank()) return values.push_back(load_element(type_.dtype, data_, at));
    for (const std::int64_t i : shown(dim)) {
      if (i != kEllipsis) collect(dim + 1, at + i * strides_[dim], values);
    }
  }

  void print(std::size_t dim, std::int64_t at, const Notation& notation, std::string& out) const {
    if (dim == type_.rank()) {
      out += notation.padded(load_element(type_.dtype, data_, at));
      return;
    }
    const std::size_t indent = kPrefix.size() + dim;
    const std::size_t inner_dims = type_.rank() - dim - 1;
    const auto width = static_cast<std::size_t>(options_.linewidth);
    const std::size_t room = width - std::min(indent, width);
    const std::size_t per_line =
        inner_dims > 0 ? 1 : std::max<std::size_t>(1, room / (notation.width() + 2));
    const std::string new_line = "," + std::string(std::max<std::size_t>(inner_dims, 1), '\n') +
                                 std::string(indent + 1, ' ');

    out += '[';
    std::size_t count = 0;
    for (const std::int64_t i : shown(dim)) {
      if (count > 0) out += count % per_line == 0 ? new_line : ", ";
      ++count;
      if (i == kEllipsis) {
        out += inner_dims > 0 || options_.edgeitems == 0 ? "..." : " ...";
      } else {
        print(dim + 1, at + i * strides_[dim], notation, out);
      }
    }
    out += ']';
  }

  const ir::TensorType& type_;
  Dims strides_;
  const void* data_;
  PrintOptions options_;
};

// What the elements do not tell.
std::vector<std::string> suffixes(const Tensor& tensor, const PrintOptions& options) {
  std::vector<std::string> all;
  const DType dtype = tensor.dtype();
  const bool empty = tensor.numel() == 0;
  if (!tensor.device().is_cpu()) all.push_back(format_text("device={}", tensor.device()));
  if (empty ? tensor.dim() != 1 : options.edgeitems == 0)
    all.push_back(format_text("size={}", tensor.shape()));
  const bool implied = !empty && (dtype == DType::Int64 || dtype == DType::Bool);
  if (dtype != DType::Float32 && !implied) all.push_back(format_text("dtype={}", dtype));
  if (const GradFn op = tensor.grad_fn()) {
    all.push_back("grad_fn=" + op.op_type_name());
  } else if (tensor.requires_grad()) {
    all.emplace_back("requires_grad=true");
  }
  return all;
}

// On a new line if the last has no room for it and for what closes it.
void append_suffix(std::string& text, const std::string& suffix, std::int64_t linewidth) {
  constexpr std::size_t kPunctuation = 4;
  const std::size_t last_line = text.size() - (text.rfind('\n') + 1);
  const bool fits = std::cmp_less_equal(last_line + suffix.size() + kPunctuation, linewidth);
  text += (fits ? ", " : ",\n" + std::string(kPrefix.size(), ' ')) + suffix;
}

}  // namespace

void set_printoptions(const PrintOptions& options) {
  if (options.precision < 0 || options.precision > kMaxPrecision) {
    fail("set_printoptions: precision must be from 0 to {}, but is {}", kMaxPrecision,
         options.precision);
  }
  if (std::min({options.threshold, options.edgeitems, options.linewidth}) < 0) {
    fail("set_printoptions: threshold={}, edgeitems={} and linewidth={} must not be negative",
         options.threshold, options.edgeitems, options.linewidth);
  }
  const std::scoped_lock lock(options_mutex);
  current_options = options;
}

PrintOptions get_printoptions() {
  const std::scoped_lock lock(options_mutex);
  return current_options;
}

std::string to_string(const Tensor& tensor, std::source_location at) {
  if (!tensor.defined()) return "tensor(undefined)";
  const trace::ArrayRef array =
      detail::computed_value(detail::impl_of(tensor, "printing"), {"printing", at});
  const auto& [buffer, layout] = array->storage();
  const auto on_host = array->device().is_cpu() ? buffer : copy_buffer(*buffer, Device::cpu());
  const PrintOptions options = get_printoptions();
  std::string text(kPrefix);
  text +=
      tensor.numel() == 0 ? "[]" : Printer(array->type(), layout, on_host->data(), options).text();
  for (const std::string& suffix : suffixes(tensor, options))
    append_suffix(text, suffix, options.linewidth);
  return text + ')';
}

std::ostream& operator<<(detail::StreamAt stream, const Tensor& tensor) {
  return stream.out << to_string(tensor, stream.at);
}

}  // namespace weft
