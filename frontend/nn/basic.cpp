#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/nn/basic.h>
#include <weft/ops.h>

#include "frontend/nn/construction.h"
#include "runtime/base/check.h"

namespace weft::nn {

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  detail::check_at_least("Linear", "in_features", in_features, 0);
  detail::check_at_least("Linear", "out_features", out_features, 0);
  weight = initial_parameter({out_features, in_features}, in_features, Layout::row_major(2));
  if (options.bias) bias = initial_bias(out_features, in_features);
}

Tensor Linear::operator()(const Tensor& input) const {
  if (quantized && !weight.defined()) return hooked(input, linear(input, *quantized, bias));
  return hooked(input, linear(input, weight, bias));
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
                     const EmbeddingLayerOptions& options)
    : padding_idx(options.padding_idx) {
  detail::check_at_least("Embedding", "num_embeddings", num_embeddings, 0);
  detail::check_at_least("Embedding", "embedding_dim", embedding_dim, 0);
  if (padding_idx && (*padding_idx < -num_embeddings || *padding_idx >= num_embeddings)) {
    fail("Embedding: padding_idx={} is not among the {} rows", *padding_idx, num_embeddings);
  }
  weight = Parameter(randn({num_embeddings, embedding_dim}));
  if (padding_idx) weight.detach()[*padding_idx].zero_();
}

Tensor Embedding::operator()(const Tensor& indices) const {
  if (quantized && !weight.defined()) return hooked(indices, embedding(indices, *quantized));
  return hooked(indices, embedding(indices, weight, {.padding_idx = padding_idx}));
}

DropoutBase::DropoutBase(double probability) : p(probability) {
  detail::check_fraction("Dropout", "the probability", p);
}

Tensor Unflatten::operator()(const Tensor& input) const {
  return hooked(input, unflatten(input, dim, unflattened_size));
}

}  // namespace weft::nn
