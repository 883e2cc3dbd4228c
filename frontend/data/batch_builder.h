// A batch that examples are written straight into.
#pragma once

#include <weft/data/dataset.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/memory/memory.h"
#include "runtime/types/value_range.h"
#include "tracer/ir/type.h"

namespace weft::data {

// One field of some examples, each after the other.
struct Column {
  // Of one example.
  ir::TensorType type;
  bool channels_last = false;
  std::shared_ptr<Buffer> buffer;
  // Of integers that go to a GPU, which can then check them as labels without a wait.
  std::optional<ValueRange> range = {};
};

// `column` as a tensor that takes over its buffer: with `rows` along a new first dimension, or, if
// there is no such number, its only example.
Tensor to_tensor(Column column, std::optional<std::int64_t> rows);

class BatchBuilder final : public Example {
 public:
  // Its memory is that of staging_buffer().
  BatchBuilder(std::int64_t capacity, Device device) : capacity_(capacity), device_(device) {}

  // Appends the example `index`. An error names the example, and appends nothing.
  void read(const Dataset& dataset, std::int64_t index, Random& random);
  // Appends the example that `write` writes.
  void append(const std::function<void(Example&)>& write);

  std::int64_t rows() const { return rows_; }
  // Their buffers hold exactly rows() examples.
  std::vector<Column> finish() &&;
  // The fields of a batch of one for the CPU, without the batch's dimension.
  std::vector<Tensor> only_example() &&;

 private:
  void* allocate(const Shape& shape, DType dtype, const FieldOptions& options) override;

  std::int64_t capacity_;
  Device device_;
  std::vector<Column> columns_;
  std::int64_t rows_ = 0;
  std::size_t next_field_ = 0;
};

}  // namespace weft::data
