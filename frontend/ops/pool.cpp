#include <weft/pool.h>

#include <string>
#include <vector>

#include "frontend/ops/record.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using ops::as_dims;
using ops::record;
using ops::record_with_indices;

ir::Attributes attributes_of(const MaxPoolOptions& options, bool return_indices = false) {
  return {as_dims(options.kernel_size), as_dims(options.stride), as_dims(options.padding),
          as_dims(options.dilation),    options.ceil_mode,       return_indices};
}

std::string name_of(Padding padding) {
  switch (padding) {
    case Padding::Valid: return "valid";
    case Padding::Same: return "same";
    case Padding::SameLower: return "same_lower";
    case Padding::Explicit: break;
  }
  return "explicit";
}

ir::Attributes attributes_of(const TfPoolOptions& options) {
  return {as_dims(options.pool_size),     as_dims(options.strides),
          name_of(options.padding),       as_dims(options.padding_before),
          as_dims(options.padding_after), options.data_format == DataFormat::ChannelsLast};
}

ir::Attributes attributes_of(const MaxUnpoolOptions& options) {
  return {as_dims(options.kernel_size), as_dims(options.stride), as_dims(options.padding),
          as_dims(options.output_size)};
}

template <ir::OpName Name>
Tensor avg_pool(const Tensor& input, const AvgPoolOptions& options) {
  const ir::Attributes attributes = {as_dims(options.kernel_size), as_dims(options.stride),
                                     as_dims(options.padding), options.ceil_mode,
                                     options.count_include_pad};
  if (!options.divisor_override) return record<Name>({input}, attributes);
  if (*options.divisor_override == 0) fail("{}: divisor_override must not be 0", Name.text);
  return record<Name>({input, Scalar(*options.divisor_override)}, attributes);
}

}  // namespace

Tensor max_pool_1d(const Tensor& input, const MaxPoolOptions& options) {
  return record<"max_pool_1d">({input}, attributes_of(options));
}
Tensor max_pool_2d(const Tensor& input, const MaxPoolOptions& options) {
  return record<"max_pool_2d">({input}, attributes_of(options));
}
Tensor max_pool_3d(const Tensor& input, const MaxPoolOptions& options) {
  return record<"max_pool_3d">({input}, attributes_of(options));
}

ValuesAndIndices max_pool_1d_with_indices(const Tensor& input, const MaxPoolOptions& options) {
  return record_with_indices<"max_pool_1d">(input, attributes_of(options, /*return_indices=*/true));
}
ValuesAndIndices max_pool_2d_with_indices(const Tensor& input, const MaxPoolOptions& options) {
  return record_with_indices<"max_pool_2d">(input, attributes_of(options, /*return_indices=*/true));
}
ValuesAndIndices max_pool_3d_with_indices(const Tensor& input, const MaxPoolOptions& options) {
  return record_with_indices<"max_pool_3d">(input, attributes_of(options, /*return_indices=*/true));
}

Tensor avg_pool_1d(const Tensor& input, const AvgPoolOptions& options) {
  return avg_pool<"avg_pool_1d">(input, options);
}
Tensor avg_pool_2d(const Tensor& input, const AvgPoolOptions& options) {
  return avg_pool<"avg_pool_2d">(input, options);
}
Tensor avg_pool_3d(const Tensor& input, const AvgPoolOptions& options) {
  return avg_pool<"avg_pool_3d">(input, options);
}

Tensor adaptive_avg_pool_1d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_avg_pool_1d">({input}, {as_dims(output_size)});
}
Tensor adaptive_avg_pool_2d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_avg_pool_2d">({input}, {as_dims(output_size)});
}
Tensor adaptive_avg_pool_3d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_avg_pool_3d">({input}, {as_dims(output_size)});
}

Tensor adaptive_max_pool_1d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_max_pool_1d">({input}, {as_dims(output_size), false});
}
Tensor adaptive_max_pool_2d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_max_pool_2d">({input}, {as_dims(output_size), false});
}
Tensor adaptive_max_pool_3d(const Tensor& input, const Sizes& output_size) {
  return record<"adaptive_max_pool_3d">({input}, {as_dims(output_size), false});
}

ValuesAndIndices adaptive_max_pool_1d_with_indices(const Tensor& input, const Sizes& output_size) {
  return record_with_indices<"adaptive_max_pool_1d">(input, {as_dims(output_size), true});
}
ValuesAndIndices adaptive_max_pool_2d_with_indices(const Tensor& input, const Sizes& output_size) {
  return record_with_indices<"adaptive_max_pool_2d">(input, {as_dims(output_size), true});
}
ValuesAndIndices adaptive_max_pool_3d_with_indices(const Tensor& input, const Sizes& output_size) {
  return record_with_indices<"adaptive_max_pool_3d">(input, {as_dims(output_size), true});
}

Tensor max_unpool_1d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options) {
  return record<"max_unpool_1d">({input, indices}, attributes_of(options));
}
Tensor max_unpool_2d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options) {
  return record<"max_unpool_2d">({input, indices}, attributes_of(options));
}
Tensor max_unpool_3d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options) {
  return record<"max_unpool_3d">({input, indices}, attributes_of(options));
}

Tensor tf_max_pool_1d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_max_pool_1d">({input}, attributes_of(options));
}
Tensor tf_max_pool_2d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_max_pool_2d">({input}, attributes_of(options));
}
Tensor tf_max_pool_3d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_max_pool_3d">({input}, attributes_of(options));
}

Tensor tf_avg_pool_1d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_avg_pool_1d">({input}, attributes_of(options));
}
Tensor tf_avg_pool_2d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_avg_pool_2d">({input}, attributes_of(options));
}
Tensor tf_avg_pool_3d(const Tensor& input, const TfPoolOptions& options) {
  return record<"tf_avg_pool_3d">({input}, attributes_of(options));
}

}  // namespace weft
