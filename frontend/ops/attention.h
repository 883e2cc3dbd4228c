#pragma once

#include <weft/functional.h>

#include <vector>

namespace weft::ops {

// scaled_dot_product_attention(), and then, if asked, its weights after dropout.
std::vector<Tensor> attend(const Tensor& query, const Tensor& key, const Tensor& value,
                           const AttentionOptions& options, bool need_weights);

}  // namespace weft::ops
