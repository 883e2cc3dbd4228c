// What the kernels in this folder are given. Host and device both compile it, so it includes
// nothing, and every member is one 64-bit word.
#pragma once

namespace weft::cuda::args {

using Address = unsigned long long;  // 0 for a tensor that is not there.
using Index = long long;

// A tensor [batch, head, row, column] whose columns are adjacent. Strides count elements.
struct Rows {
  Address address;
  Index batch;
  Index head;
  Index row;
};

enum MaskKind : Index { kNoMask, kBoolMask, kOperandTypeMask, kFloatMask };

// What turns attention's products into scores and weights. A unit is one head of the keys in one
// element of the batch. Its rows are its queries in order, each with all the heads of its group.
struct Scoring {
  Index key_heads;
  Index group;
  Index queries;
  Index keys;
  Index is_causal;
  Address scale;
  MaskKind mask_kind;
  Rows mask;
  Index mask_column;  // The stride from key to key: 1, or 0.
  Address dropout;
  Address seed;
  Address offset;
  Rows logsumexp;
  Rows peak;
};

// few_queries.cu
struct FewQueries {
  static constexpr int kThreads = 128;  // Also the keys of a tile.
  static constexpr int kRows = 4;       // Of a block. Each has a warp.
  static constexpr int kMaxFeatures = 512;

  Scoring scoring;
  Rows query;
  Rows key;
  Rows value;
  Rows output;
  Rows remainder;
  // [units, rows, splits, value_features + 2]: the weighted sums, the peak and the total weight.
  Address parts;
  Index units;
  Index features;
  Index value_features;
  Index visible_keys;  // No query sees a later one.
  Index splits;
  Index keys_in_split;
};

// The kernels of query_blocks.cu and cudnn_attention.cu have this many threads.
constexpr int kAttentionThreads = 256;

// query_blocks.cu: a copy between a tensor and [units, rows, columns] in the workspace.
struct Repacking {
  static constexpr int kColumnsOfThread = 8;

  Rows tensor;
  Address packed;
  Index first_unit;
  Index units;
  Index key_heads;
  Index group;  // 1 for keys and values.
  Index length;
  Index features;
  Index rows;
  Index columns;
  // On the way out of the workspace, sums are multiplied by those of these two that are there.
  Address scale;
  Address row_factors;  // [units, rows]
  Rows remainder;
};

// query_blocks.cu: the scores of one block of queries, [units, rows, width].
struct ScoreTile {
  Scoring scoring;
  Index first_unit;
  Index first_row;
  Index rows;
  Index width;
  Index warps_in_row;  // 1, or all of a block's.
  // A half type has two tiles for each result, this many elements apart. See store_factors().
  Index part_stride;
  Address products;
  Address weights;
  // Forward.
  Address row_factors;  // [units, all_rows]
  Index all_rows;
  // Backward.
  Address weight_gradients;
  Address score_gradients;
};

// cudnn_attention.cu: a boolean mask of this shape becomes a dense additive one.
struct MaskToBias {
  Rows mask;
  Index batch;
  Index heads;
  Index queries;
  Index keys;
  Address bias;
  Index bias_row;      // Its stride.
  Address first_keys;  // For each row, the first key that it lets through, or `keys`.
};

// cudnn_attention.cu
struct Completion {
  static constexpr int kFeaturesOfThread = 8;

  Index batch;
  Index heads;
  Index queries;
  Index keys;
  Index features;
  Index is_causal;
  Rows first_keys;
  Rows output;
  Rows logsumexp;
  Rows remainder;
};

// Weights in 8 or 4 bits, as tracer/ops/quantized.h lays them out.
struct Codes {
  static constexpr int kRowsInTile = 16;

  Address codes;
  Address scales;
  Index groups;
  Index words;  // Of a group.
};

// quantized_rows.cu
struct QuantizedRows {
  static constexpr int kThreads = 256;

  Codes weights;
  Address input;
  Address result;
  Index rows;
  Index in_features;
  Index out_features;
};

// quantized_panels.cu: a part of the weights, widened. Its edges are multiples of 16.
struct Panel {
  static constexpr int kWordsOfBlock = 16;

  Codes weights;
  Address panel;
  Index first_row;
  Index first_column;
  Index columns;
};

// A tensor [outer, length, inner], by its strides in elements.
struct Lines {
  Address address;
  Index outer;
  Index step;
  Index inner;
};

// ranking.cu: one pass over all lines.
struct Ranking {
  static constexpr int kThreads = 256;
  static constexpr int kDigits = kThreads;
  static constexpr int kChunk = 2048;  // The entries that a block sorts in shared memory.

  // [lines, entries] each.
  struct Entries {
    Address keys;
    Address indices;
  };

  Lines input;
  Lines result;
  Index lines;
  Index inner;
  Index descending;
  Index first;  // The places that the result holds.
  Index count;
  Entries from;   // Or else the input.
  Entries to;     // Or else the result.
  Index entries;  // That it reads of each line.
  // For chunks.
  Index chunk_bits;
  // For a radix sort.
  Index shift;
  Index blocks_in_line;
  Index range;     // The entries of a block.
  Address counts;  // [blocks, kDigits]
};

// running_totals.cu: a block takes one range of `columns` neighbouring lines.
struct RunningTotals {
  static constexpr int kThreads = 256;
  static constexpr int kItems = 8;  // The consecutive elements of a line that a thread takes.
  static constexpr int kStateBytes = 24;

  Lines input;
  Lines segments;
  Lines result;
  Index length;
  Index inner;
  Index columns;  // A power of two, up to 32.
  Index range;
  Index ranges;
  Address totals;  // [blocks, columns] states
};

// What cuSOLVER leaves of a batch of factorisations. Each thread takes one matrix.
struct Factorizations {
  static constexpr int kThreads = 64;

  Index batch;
  Index order;
  Address integers;  // [batch, order] pivots, or [batch] statuses
  Address result;    // [batch, order] int64 rows, or values
};

}  // namespace weft::cuda::args
