#include "kernels/problem.h"

#include <bit>
#include <string_view>
#include <type_traits>

#include "runtime/base/check.h"

namespace weft::kernels {
namespace {

template <typename Item, typename Print>
std::string joined(const std::vector<Item>& items, const Print& print) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + print(item);
  return text;
}

std::string text_of(const Strided& tensor) {
  return format_text("{}{} by {}", tensor.dtype, tensor.shape, tensor.strides);
}

std::string text_of_attribute(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          return format_text("{:?}", value);
        } else {
          return format_text("{}", value);
        }
      },
      attribute);
}

// A problem as words. Each list starts with its length, so different problems give different words.
class Words {
 public:
  Words() { words_.reserve(64); }

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) {
    words_.push_back(static_cast<std::int64_t>(value));
  }
  void add(double value) { add(std::bit_cast<std::int64_t>(value)); }
  void add(const IntegerList& list) {
    add(list.size());
    for (const std::int64_t entry : list) add(entry);
  }
  void add(std::string_view text) {
    const Hash hash = hash_text(text);
    add(hash.low);
    add(hash.high);
  }
  void add(const std::vector<Strided>& tensors) {
    add(tensors.size());
    for (const Strided& tensor : tensors) {
      add(tensor.dtype);
      add(tensor.shape);
      add(tensor.strides);
    }
  }

  Hash hash() const { return hash_bytes(words_.data(), words_.size() * sizeof(std::int64_t)); }

 private:
  std::vector<std::int64_t> words_;
};

}  // namespace

std::int64_t extent_of(const Strided& tensor) {
  std::int64_t last = 0;
  for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
    last += (tensor.shape[d] - 1) * tensor.strides[d];
  }
  return last + 1;
}

std::size_t bytes_of(const Strided& tensor) {
  return static_cast<std::size_t>(extent_of(tensor)) * element_size(tensor.dtype);
}

std::size_t bytes_of(const Problem& problem) {
  std::size_t bytes = 0;
  for (const Strided& operand : problem.operands) bytes += bytes_of(operand);
  for (const Strided& result : problem.results) bytes += bytes_of(result);
  return bytes;
}

std::int64_t offset_of(const Strided& tensor, const Dims& index) {
  std::int64_t offset = 0;
  for (std::size_t d = 0; d < index.size(); ++d) offset += index[d] * tensor.strides[d];
  return offset;
}

std::string to_string(const Tail& tail) {
  std::string text;
  for (const auto& [present, word] :
       {std::pair(tail.bias, "bias"), {tail.residual, "residual"}, {tail.relu, "relu"}}) {
    if (present) text += format_text(" {} {}", text.empty() ? "with" : "and", word);
  }
  return text;
}

std::string to_string(const Problem& problem) {
  std::string text = format_text("{}({}) -> ({})", problem.op, joined(problem.operands, text_of),
                                 joined(problem.results, text_of));
  if (!problem.attributes.empty()) {
    text += format_text(" {{{}}}", joined(problem.attributes, text_of_attribute));
  }
  if (problem.allow_tf32) text += " (tf32)";
  text += to_string(problem.tail);
  if (problem.constant_operand) text += format_text(" constant={}", *problem.constant_operand);
  if (problem.sizes_vary) text += " varying";
  return text;
}

Hash hash_of(const Problem& problem, std::int64_t salt) {
  Words words;
  words.add(salt);
  words.add(problem.op);
  words.add(problem.operands);
  words.add(problem.results);
  words.add(problem.allow_tf32);
  for (const bool part : {problem.tail.bias, problem.tail.residual, problem.tail.relu})
    words.add(part);
  words.add(problem.constant_operand.value_or(SIZE_MAX));
  words.add(problem.sizes_vary);
  for (const Attribute& attribute : problem.attributes) {
    words.add(attribute.index());
    std::visit([&](const auto& value) { words.add(value); }, attribute);
  }
  return words.hash();
}

}  // namespace weft::kernels
