#pragma once

#include <cstdint>

// The two ops behind scaled_dot_product_attention, which a back end may take as calls. They never
// need all the scores at once. No size is 0.
//
//   attend(query [B, H, L, E], key [B, K, S, E], value [B, K, S, V], scale, mask,
//          dropout's numbers)
//     -> output [B, H, L, V], logsumexp [B, H, L], peak [B, H, L], remainder [B, H, L, V]
//   attend_backward(attend's operands, its results, the output's gradient)
//     -> the gradients of query, key and value
//
// K divides H. `scale`, `logsumexp` and `peak` are in the type that arithmetic is done in.
//
// - The mask is there if `masked`. Each of its four dimensions is 1, or that of the scores
//   [B, H, L, S].
// - Dropout's numbers are there if `dropout`: the probability, the seed and the offset.
// - `peak` is there if the mask is additive. It is each row's highest score, and `logsumexp` is
//   then that of the scores less it. Beside a mask of -1e9, one number could not hold both.
// - `remainder` is there for a half type. It is what rounding took from the output.
// - In a row that is all masked, all four are 0.
//
// The backward op's definition needs neither the output nor the remainder. Their product with the
// gradient spares a call one pass over the keys, and with the remainder, what the values have in
// common still cancels. A back end that never reads the remainder may write zeros for it.
namespace weft::ir::ops {

// Positions among the operands of both ops.
enum AttentionOperand : std::uint8_t { kQuery, kKey, kValue, kScale, kMask };

}  // namespace weft::ir::ops
