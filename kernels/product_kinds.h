// The kinds of call for matmul and convolution, and how their problems become typed ones.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/products.h"

namespace weft::kernels {

inline constexpr std::array kConvolutionKinds = {
    ConvolutionKind::Forward, ConvolutionKind::DataGradient, ConvolutionKind::WeightGradient};

// The candidates for a typed problem. They plan ProductCalls.
template <typename Typed>
using ProductCandidates = std::function<std::vector<Candidate>(const Typed&, bool tune)>;

// Each kind has what holds on every device. A back end adds what it absorbs and how it is tuned.

// "prim.matmul". A column-major result is computed as the transposed product.
CallKind matmul_kind(ProductCandidates<MatmulProblem> candidates);
// "prim.convolution", or one of its gradients.
CallKind convolution_kind(ConvolutionKind kind, ProductCandidates<ConvolutionProblem> candidates);

// Nothing for dtypes, strides or a bias that no MatmulProblem describes. Where the result is
// column-major, `a` is the problem's second operand and `b` its first.
std::optional<MatmulProblem> matmul_of(const Problem& problem);
// Nothing for dtypes that no ConvolutionProblem describes.
std::optional<ConvolutionProblem> convolution_of(const Problem& problem);

// The inverses of those.
Problem problem_of(const MatmulProblem& matmul);
Problem problem_of(const ConvolutionProblem& convolution);

}  // namespace weft::kernels
