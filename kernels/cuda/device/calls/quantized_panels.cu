// Widens a panel of quantised weights for a matmul.
#include "codes.cuh"

constexpr int kWords = Panel::kWordsOfBlock;

// A thread for each word. Neighbours write neighbouring columns, and a block reads one run of
// memory.
extern "C" __global__ void __launch_bounds__(kWords* kRowsInTile) widen_panel(Panel a) {
  const unsigned blocks_across = divide_up(a.columns, kWords * kCodesInWord);
  const Index column =
      (Index{blockIdx.x % blocks_across} * kWords + threadIdx.x % kWords) * kCodesInWord;
  if (column >= a.columns) return;
  const int lane = threadIdx.x / kWords;
  const Index row = Index{blockIdx.x / blocks_across} * kRowsInTile + lane;
  const Index tile = (a.first_row + row) / kRowsInTile;
  const unsigned word = (a.first_column + column) / kCodesInWord;

  const unsigned codes = op::load(words_at(a.weights, tile, word) + lane);
  const float scale = op::convert<float>(op::load(scales_at(a.weights, tile, word) + lane));
  op::store(global<Element>(a.panel) + row * a.columns + column,
            op::generate<kCodesInWord>(
                [&](int i) { return op::convert<Element>(level_of(codes, i) * scale); }));
}
