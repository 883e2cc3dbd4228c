#include <weft/data/dataset.h>
#include <weft/data/samplers.h>

#include <cstring>
#include <utility>

#include "frontend/data/batch_builder.h"
#include "frontend/data/index_check.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::data {

void Example::add(const Tensor& value) {
  const ir::TensorType type = detail::impl_of(value, "Example::add").type();
  value.copy_to(allocate(type.shape, type.dtype), type.shape.numel(), type.dtype);
}

std::string Dataset::describe(std::int64_t index) const { return format_text("example {}", index); }

std::vector<Tensor> Dataset::get(std::int64_t index, Random random) const {
  check_index("Dataset::get", index, size());
  BatchBuilder builder(1, Device::cpu());
  builder.read(*this, index, random);
  return std::move(builder).only_example();
}

struct TensorDataset::Columns {
  std::int64_t rows = 0;
  std::vector<Column> all;
};

namespace {

// The tensor's present elements on the host, row-major. Values never change, so one that is stored
// that way already is shared.
std::shared_ptr<Buffer> host_elements(const Tensor& tensor) {
  const trace::ArrayRef array =
      detail::computed_value(detail::impl_of(tensor, "TensorDataset"), {"TensorDataset"});
  const ir::TensorType& type = array->type();
  const auto& [buffer, layout] = array->storage();
  if (array->device().is_cpu() && !buffer->borrowed() &&
      same_bytes(type.shape, layout, Layout::row_major(type.rank()))) {
    return std::make_shared<Buffer>(Device::cpu(), buffer->data(), type.bytes(), array);
  }
  auto copy = std::make_shared<Buffer>(Device::cpu(), type.bytes());
  tensor.copy_to(copy->data(), type.shape.numel(), type.dtype);
  return copy;
}

}  // namespace

TensorDataset::TensorDataset(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail("TensorDataset: it needs at least one tensor");
  auto columns = std::make_shared<Columns>();
  for (const Tensor& tensor : tensors) {
    const Shape& shape = detail::impl_of(tensor, "TensorDataset").shape();
    if (shape.empty()) fail("TensorDataset: tensor {} has no dimensions", columns->all.size());
    if (shape[0] != tensors[0].size(0)) {
      fail("TensorDataset: tensor {} has the shape {}, but the first has {} rows",
           columns->all.size(), shape, tensors[0].size(0));
    }
    const Shape row = std::vector<std::int64_t>(shape.begin() + 1, shape.end());
    columns->all.push_back({.type = {tensor.dtype(), row}, .buffer = host_elements(tensor)});
  }
  columns->rows = tensors[0].size(0);
  columns_ = std::move(columns);
}

std::int64_t TensorDataset::size() const { return columns_->rows; }

void TensorDataset::read(std::int64_t index, Random& /*random*/, Example& example) const {
  check_index("TensorDataset", index, size());
  for (const Column& column : columns_->all) {
    void* const row = example.allocate(column.type.shape, column.type.dtype);
    const std::size_t bytes = column.type.bytes();
    if (bytes == 0) continue;
    std::memcpy(row, static_cast<const std::byte*>(column.buffer->data()) + index * bytes, bytes);
  }
}

Subset::Subset(SharedDataset dataset, std::vector<std::int64_t> indices)
    : dataset_(std::move(dataset)),
      indices_(std::make_shared<const std::vector<std::int64_t>>(std::move(indices))) {
  const std::int64_t whole = dataset_->size();
  for (const std::int64_t index : *indices_) check_index("Subset", index, whole);
}

std::int64_t Subset::size() const { return std::ssize(*indices_); }

void Subset::read(std::int64_t index, Random& random, Example& example) const {
  check_index("Subset", index, size());
  dataset_->read((*indices_)[index], random, example);
}

std::string Subset::describe(std::int64_t index) const {
  check_index("Subset", index, size());
  return dataset_->describe((*indices_)[index]);
}

std::vector<Subset> random_split(const SharedDataset& dataset,
                                 const std::vector<std::int64_t>& lengths, std::uint64_t seed) {
  const std::vector<std::int64_t> order =
      RandomSampler()({.dataset_size = dataset->size(), .seed = seed});
  std::vector<Subset> subsets;
  auto next = order.begin();
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > order.end() - next) break;
    subsets.emplace_back(dataset, std::vector(next, next + length));
    next += length;
  }
  if (subsets.size() < lengths.size() || next != order.end()) {
    fail("random_split: the lengths {} do not divide up {} examples", Shape(lengths), order.size());
  }
  return subsets;
}

}  // namespace weft::data
