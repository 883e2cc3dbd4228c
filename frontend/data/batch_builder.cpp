#include "frontend/data/batch_builder.h"

#include <weft/guards.h>

#include <algorithm>
#include <cstring>
#include <typeinfo>
#include <utility>

#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/random_state.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/wording.h"
#include "runtime/memory/upload.h"
#include "tracer/ops/common/slices.h"

namespace weft::data {
namespace {

// Makes Weft's random ops on this thread draw from an example's stream.
class ExampleDraws final : public detail::DrawScope {
 public:
  explicit ExampleDraws(Random& random) : random_(random) {}
  dispatch::RandomDraw draw(std::int64_t /*count*/) override {
    return {static_cast<std::int64_t>(random_()), 0};
  }

 private:
  Random& random_;
};

}  // namespace

Tensor to_tensor(Column column, std::optional<std::int64_t> rows) {
  const Shape shape = rows ? ir::ops::joined(Shape{*rows}, column.type.shape) : column.type.shape;
  Layout layout = Layout::row_major(shape.size());
  if (column.channels_last) {
    const auto channels = layout.order.begin() + (rows ? 1 : 0);
    std::rotate(channels, channels + 1, layout.order.end());
  }
  Tensor tensor =
      dispatch::from_buffer(std::move(column.buffer), shape, column.type.dtype, std::move(layout));
  if (column.range) detail::impl_of(tensor, "DataLoader").cell->value->set_range(*column.range);
  return tensor;
}

void BatchBuilder::read(const Dataset& dataset, std::int64_t index, Random& random) {
  // The same on the caller's thread as on a worker.
  const NoGradGuard no_grad;
  const AutocastGuard no_autocast(std::nullopt);
  const ExampleDraws draws(random);
  try {
    append([&](Example& example) { dataset.read(index, random, example); });
  } catch (const Error& error) {
    const auto named = [&] { return dataset.describe(index) + ": " + error.what(); };
    // Any other type is the user's own, and may be caught as such.
    if (typeid(error) == typeid(BadExampleError)) throw BadExampleError(named());
    if (typeid(error) == typeid(Error)) throw Error(named());
    throw;
  }
}

void BatchBuilder::append(const std::function<void(Example&)>& write) {
  WEFT_ASSERT(rows_ < capacity_);
  if (rows_ == 0) columns_.clear();  // Those of an example that failed.
  next_field_ = 0;
  write(*this);
  if (next_field_ == 0) fail("it has no fields");
  if (next_field_ < columns_.size()) {
    fail("it has {}, but the batch's first example has {}",
         counted(static_cast<std::int64_t>(next_field_), "field"), columns_.size());
  }
  ++rows_;
}

void* BatchBuilder::allocate(const Shape& shape, DType dtype, const FieldOptions& options) {
  const ir::TensorType type{dtype, shape};
  const bool channels_last = options.channels_last && shape.size() > 1;
  if (rows_ == 0) {
    detail::check_sizes("Example", ir::ops::joined(Shape{capacity_}, shape));
    columns_.push_back({type, channels_last, staging_buffer(device_, capacity_ * type.bytes())});
  } else if (next_field_ == columns_.size()) {
    fail("it has more fields than the batch's first example, which has {}", columns_.size());
  }
  const Column& column = columns_[next_field_];
  if (type != column.type) {
    fail("its field {} is {}, but in the batch's first example it is {}; resize, crop or pad them",
         next_field_, type, column.type);
  }
  if (channels_last != column.channels_last) {
    fail("its field {} differs in channels_last from the batch's first example", next_field_);
  }
  ++next_field_;
  return static_cast<std::byte*>(column.buffer->data()) + rows_ * type.bytes();
}

std::vector<Column> BatchBuilder::finish() && {
  if (rows_ == 0) return {};
  for (Column& column : columns_) {
    const std::size_t bytes = rows_ * column.type.bytes();
    if (device_.is_cuda() && is_worth_measuring(column.type.dtype)) {
      column.range = measure_range(column.type.dtype, column.buffer->data(),
                                   rows_ * column.type.shape.numel());
    }
    if (bytes == column.buffer->bytes()) continue;
    std::shared_ptr<Buffer> exact = staging_buffer(device_, bytes);
    std::memcpy(exact->data(), column.buffer->data(), bytes);
    column.buffer = std::move(exact);
  }
  return std::move(columns_);
}

std::vector<Tensor> BatchBuilder::only_example() && {
  std::vector<Tensor> fields;
  for (Column& column : std::move(*this).finish()) {
    fields.push_back(to_tensor(std::move(column), std::nullopt));
  }
  return fields;
}

}  // namespace weft::data
