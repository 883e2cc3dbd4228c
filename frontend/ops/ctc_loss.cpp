// The forms in which ctc_loss takes its arguments, and its reductions.
#include <weft/indexing.h>
#include <weft/losses.h>
#include <weft/ops.h>
#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft {
namespace {

// A row for each of the targets that lie end to end.
Tensor in_rows(const Tensor& targets, const Tensor& lengths, std::source_location at) {
  if (lengths.dim() != 1 || lengths.is_floating_point()) return targets;  // The op refuses these.
  if (lengths.numel() == 0) return targets.reshape({0, 0});
  const Tensor total = lengths.sum();
  ops::require(total == targets.size(0), total,
               "ctc_loss: target_lengths add up to {}, which is not the length of targets");
  const std::int64_t longest = detail::read_size(lengths.amax(), {"ctc_loss", at});
  return ops::fused([&] {
    const Tensor starts = (cumsum(lengths, 0) - lengths).unsqueeze(1);
    const Tensor places = starts + arange(longest, {.device = targets.device()});
    return index_select(targets, 0, clamp(places, 0, targets.size(0) - 1).flatten())
        .reshape(places.shape());
  });
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options,
                std::source_location at) {
  for (const Tensor* tensor : {&log_probs, &targets, &input_lengths, &target_lengths})
    detail::impl_of(*tensor, "ctc_loss");
  if (options.reduction == Reduction::BatchMean)
    fail("ctc_loss: Reduction::BatchMean is for kl_div() only");
  if (log_probs.dim() == 2) {
    return ctc_loss(log_probs.unsqueeze(1), targets.flatten().unsqueeze(0), input_lengths.flatten(),
                    target_lengths.flatten(), options)
        .squeeze();
  }
  // PyTorch has users keep the lengths on the CPU.
  const Device device = log_probs.device();
  const Tensor lengths = target_lengths.to(device);
  const Tensor frames = input_lengths.to(device);
  const Tensor rows =
      targets.dim() == 1 ? in_rows(targets.to(device), lengths, at) : targets.to(device);
  return ops::fused([&] {
    Tensor losses = ops::record<"ctc_loss">({ops::autocast_up(log_probs), rows, frames, lengths},
                                            {options.blank, options.zero_infinity});
    if (options.reduction == Reduction::None) return losses;
    return options.reduction == Reduction::Sum ? losses.sum()
                                               : (losses / clamp_min(lengths, 1)).mean();
  });
}

}  // namespace weft
