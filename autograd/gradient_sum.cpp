#include "autograd/gradient_sum.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "tracer/ops/common/op_table.h"
#include "tracer/recording/trace.h"

namespace weft::autograd {
namespace {

// Up to this many pieces that leave gaps or overlap are each padded, which fuses with the sum's
// consumer. More are scattered.
constexpr std::size_t kMostPaddedPieces = 4;
// Overlapping windows are added up whenever they hold this many times the whole.
constexpr std::int64_t kMostHeldWholes = 4;

}  // namespace

void GradientSum::add(Variable gradient) {
  sum_ = sum_ ? add_gradients(std::move(sum_), std::move(gradient)) : std::move(gradient);
}

void GradientSum::add(const SlicePlace& place, Variable gradient) {
  elements_in_pieces_ += gradient.value->type().shape.numel();
  pieces_.push_back({place, std::move(gradient)});
  if (elements_in_pieces_ / kMostHeldWholes > place.whole.numel()) add_pieces();
}

Variable GradientSum::take() {
  if (!pieces_.empty()) add_pieces();
  return std::move(sum_);
}

// Pieces stay in the order in which their views were made, so that the recording depends on their
// starts only by whether they tile.
void GradientSum::add_pieces() {
  std::vector<Piece> all = std::exchange(pieces_, {});
  elements_in_pieces_ = 0;
  std::ranges::stable_sort(
      all, {}, [](const Piece& piece) { return std::tie(piece.place.dim, piece.place.serial); });
  for (auto first = all.begin(); first != all.end();) {
    const auto dim = first->place.dim;
    const auto end =
        std::find_if(first, all.end(), [&](const Piece& piece) { return piece.place.dim != dim; });
    const std::span<const Piece> pieces(std::exchange(first, end), end);
    std::int64_t reached = 0;
    const bool tiles =
        pieces.size() > 1 &&
        std::ranges::all_of(pieces,
                            [&](const Piece& piece) {
                              const Shape& shape = piece.gradient.value->type().shape;
                              const std::int64_t length =
                                  shape.size() < piece.place.whole.size() ? 1 : shape[dim];
                              return piece.place.step == 1 &&
                                     piece.place.start == std::exchange(reached, reached + length);
                            }) &&
        reached == pieces[0].place.whole[dim];
    if (tiles || pieces.size() > kMostPaddedPieces) {
      add(joined(pieces, tiles));
    } else {
      for (const Piece& piece : pieces) add(joined({&piece, 1}, false));
    }
  }
}

Variable GradientSum::joined(std::span<const Piece> pieces, bool tiles) {
  Inputs inputs(2 * pieces.size());
  Dims steps;
  for (const Piece& piece : pieces) inputs.add(piece.gradient);
  for (const Piece& piece : pieces.first(tiles ? 0 : pieces.size())) {
    inputs.add(Number(piece.place.start));
    steps.push_back(piece.place.step);
  }
  const SlicePlace& place = pieces[0].place;
  Variable sum;
  trace::Trace::current().batch([&] {
    sum = apply(ir::table_op<"sum_of_slices">(), std::move(inputs), {place.dim, place.whole, steps},
                pieces[0].gradient.value->device())
              .front();
  });
  return sum;
}

}  // namespace weft::autograd
