// Attention in blocks of queries. A unit is one head of the keys in one element of the batch. Some
// units at a time are packed into the workspace, dense and padded, so that cuBLASLt takes any
// strides and sizes at full speed. Each block of their queries then has a tile of scores there.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "kernels/cuda/attention/bound_tensors.h"
#include "kernels/cuda/attention/calls.h"
#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/matmul.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/cuda/handles.h"
#include "runtime/types/number.h"

namespace weft::cuda {
namespace {

using kernels::AttentionProblem;

// A block's tile is linear in the length only because this does not grow with it. At 128, a tile
// moves more bytes than its keys and values do, for heads of up to 128 features.
constexpr std::int64_t kMostQueriesInBlock = 128;
// In multiples of this, each block starts where cuBLASLt assumes.
constexpr std::int64_t kQueryUnit = 16;
// Tensor cores want sides in multiples of 8. Keys take a larger unit, so that near lengths share
// their plans.
constexpr std::int64_t kSideUnit = args::Repacking::kColumnsOfThread;
constexpr std::int64_t kKeyUnit = 32;
// Under a causal mask, tiles have at most this many widths, which wastes a sixteenth of the work.
constexpr std::int64_t kMostWidths = 16;
// Beyond this, a row takes a block of threads and not a warp, since a tile has few such rows.
constexpr std::int64_t kWidestWarpRow = 2048;

// How the work is cut up.
struct Blocking {
  Blocking(const AttentionProblem& problem, std::int64_t most_scores)
      : all_units(problem.batch() * problem.key_heads()),
        rows(round_up(problem.queries(), kSideUnit) * problem.group()),
        keys(round_up(visible_keys(problem), kKeyUnit)),
        features(round_up(problem.features(), kSideUnit)),
        value_features(round_up(problem.value_features(), kSideUnit)) {
    const std::int64_t fitting = most_scores / (problem.group() * keys);
    queries_in_block =
        std::clamp(fitting / kQueryUnit * kQueryUnit, kQueryUnit, kMostQueriesInBlock);
    rows_in_block = std::min(queries_in_block * problem.group(), rows);
    const std::int64_t most_units = std::max<std::int64_t>(most_scores / (rows_in_block * keys), 1);
    units = divide_up(all_units, divide_up(all_units, most_units));
    width_unit =
        problem.is_causal ? round_up(divide_up(keys, kMostWidths), kMostQueriesInBlock) : keys;
  }

  std::int64_t all_units;
  // Of a unit, padded.
  std::int64_t rows;
  std::int64_t keys;
  std::int64_t features;
  std::int64_t value_features;

  std::int64_t units;  // That are packed at once.
  std::int64_t queries_in_block;
  std::int64_t rows_in_block;
  std::int64_t width_unit;
};

// The scores of one block: [units, rows, width].
struct Tile {
  std::int64_t first_unit;
  std::int64_t units;
  std::int64_t first_row;
  std::int64_t rows;
  std::int64_t width;

  std::array<std::int64_t, 3> shape() const { return {units, rows, width}; }
};

// The products of one shape of tile. In each, the tile is the result or the first factor.
struct TileMatmuls {
  using Ref = std::shared_ptr<const InnerMatmul>;

  Ref scores;  // Queries times keys.
  Ref output;  // Forward only.
  // Backward only.
  Ref weight_gradients;
  Ref query_gradient;
  Ref key_gradient;
  Ref value_gradient;
};

// Offsets in the workspace.
struct BlockMemory {
  std::size_t queries = 0;
  std::size_t keys = 0;
  std::size_t values = 0;
  std::size_t products = 0;
  std::size_t weights = 0;
  std::size_t matmuls = 0;
  // Forward.
  std::size_t output = 0;
  std::size_t row_factors = 0;
  // Backward.
  std::size_t output_gradient = 0;
  std::size_t weight_gradients = 0;
  std::size_t score_gradients = 0;
  std::size_t query_gradient = 0;
  std::size_t key_gradient = 0;
  std::size_t value_gradient = 0;
};

class QueryBlocks final : public kernels::Call {
 public:
  QueryBlocks(const AttentionProblem& problem, std::int64_t most_scores)
      : problem_(problem),
        forward_(problem.direction == kernels::AttentionDirection::Forward),
        real_(compute_type(problem.dtype())),
        parts_(is_half(problem.dtype()) ? 2 : 1),
        cut_(problem, most_scores),
        tile_elements_(cut_.units * cut_.rows_in_block * cut_.keys) {}

  // False if cuBLASLt lacks one of the products.
  bool plan(Context& context) {
    const std::int64_t last_first_unit = (cut_.all_units - 1) / cut_.units * cut_.units;
    for (const std::int64_t first_unit : {std::int64_t{0}, last_first_unit}) {
      for (const Tile& tile : tiles_from(first_unit)) {
        if (!matmuls_.contains(tile.shape()) && !plan_matmuls(context, tile)) return false;
      }
    }
    lay_out_workspace();
    const CallSource source("query_blocks.cu", problem_.dtype());
    pack_ = source.kernel(context, "pack_rows");
    unpack_ = source.kernel(context, "unpack_rows");
    softmax_ = source.kernel(context, forward_ ? "weigh_scores" : "differentiate_scores");
    return true;
  }

  std::string name() const override {
    return format_text("blocks of {} queries", cut_.queries_in_block);
  }
  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    for (std::int64_t first_unit = 0; first_unit < cut_.all_units; first_unit += cut_.units) {
      const Pass pass(*this, arguments, tiles_from(first_unit));
      forward_ ? pass.forward() : pass.backward();
    }
  }

 private:
  // The last block comes first. It has every key, and so starts the sums of their gradients.
  std::vector<Tile> tiles_from(std::int64_t first_unit) const {
    std::vector<Tile> tiles;
    for (std::int64_t block = divide_up(cut_.rows, cut_.rows_in_block); block-- > 0;) {
      const std::int64_t first_row = block * cut_.rows_in_block;
      const std::int64_t end_row = std::min(first_row + cut_.rows_in_block, cut_.rows);
      tiles.push_back({first_unit, std::min(cut_.units, cut_.all_units - first_unit), first_row,
                       end_row - first_row,
                       std::min(cut_.keys, round_up(end_row / problem_.group(), cut_.width_unit))});
    }
    return tiles;
  }

  bool plan_matmuls(Context& context, const Tile& tile) {
    bool planned = true;
    // `strides` are those from unit to unit, of a, b and out.
    const auto product = [&](kernels::MatmulProblem matmul, std::array<std::int64_t, 3> strides) {
      matmul.dtype = problem_.dtype();
      matmul.allow_tf32 = problem_.allow_tf32;
      matmul.wide_result = is_half(matmul.dtype);
      matmul.batch = tile.units;
      matmul.batch_shape = {tile.units};
      matmul.a_strides.batch = {strides[0]};
      matmul.b_strides.batch = {strides[1]};
      matmul.out_strides.batch = {strides[2]};
      TileMatmuls::Ref call = inner_matmul(context, matmul);
      planned &= call != nullptr;
      if (call)
        matmul_workspace_bytes_ = std::max(matmul_workspace_bytes_, call->workspace_bytes());
      return call;
    };
    const std::int64_t scores = tile.rows * tile.width;
    const auto into_tile = [&](std::int64_t depth) {
      return product({.m = tile.rows, .n = tile.width, .k = depth, .b_transposed = true},
                     {cut_.rows * depth, cut_.keys * depth, scores});
    };
    const auto over_keys = [&](std::int64_t columns) {
      return product({.m = tile.rows, .n = columns, .k = tile.width},
                     {scores, cut_.keys * columns, cut_.rows * columns});
    };
    const auto over_rows = [&](std::int64_t columns) {
      return product({.m = tile.width, .n = columns, .k = tile.rows, .a_transposed = true},
                     {scores, cut_.rows * columns, cut_.keys * columns});
    };
    TileMatmuls& matmuls = matmuls_[tile.shape()];
    matmuls.scores = into_tile(cut_.features);
    if (forward_) {
      matmuls.output = over_keys(cut_.value_features);
    } else {
      matmuls.weight_gradients = into_tile(cut_.value_features);
      matmuls.query_gradient = over_keys(cut_.features);
      matmuls.key_gradient = over_rows(cut_.features);
      matmuls.value_gradient = over_rows(cut_.value_features);
    }
    return planned;
  }

  void lay_out_workspace() {
    const DType dtype = problem_.dtype();
    const std::int64_t rows = cut_.units * cut_.rows;
    const std::int64_t keys = cut_.units * cut_.keys;
    // Factors of the arithmetic's own type are written over what they are made of.
    const auto factors_of = [&](std::size_t source) {
      return parts_ == 1 ? source : layout_.add(parts_ * tile_elements_, dtype);
    };
    at_.queries = layout_.add(rows * cut_.features, dtype);
    at_.keys = layout_.add(keys * cut_.features, dtype);
    at_.values = layout_.add(keys * cut_.value_features, dtype);
    at_.products = layout_.add(tile_elements_, real_);
    at_.weights = factors_of(at_.products);
    if (forward_) {
      at_.output = layout_.add(rows * cut_.value_features, real_);
      at_.row_factors = layout_.add(rows, real_);
    } else {
      at_.output_gradient = layout_.add(rows * cut_.value_features, dtype);
      at_.weight_gradients = layout_.add(tile_elements_, real_);
      at_.score_gradients = factors_of(at_.weight_gradients);
      at_.query_gradient = layout_.add(rows * cut_.features, real_);
      at_.key_gradient = layout_.add(keys * cut_.features, real_);
      at_.value_gradient = layout_.add(keys * cut_.value_features, real_);
    }
    at_.matmuls = layout_.add_bytes(matmul_workspace_bytes_);
  }

  // One run's work on the units that are packed together.
  class Pass {
   public:
    Pass(const QueryBlocks& call, const kernels::Arguments& arguments, std::vector<Tile> tiles)
        : call_(call),
          problem_(call.problem_),
          cut_(call.cut_),
          at_(call.at_),
          arguments_(arguments),
          tensors_(problem_, arguments),
          scoring_(tensors_.scoring()),
          tiles_(std::move(tiles)) {}

    void forward() const {
      pack_operands();
      for (const Tile& tile : tiles_) {
        const TileMatmuls& matmuls = call_.matmuls_.at(tile.shape());
        multiply(*matmuls.scores, queries_of(tile), at_.keys, at_.products);
        launch_softmax(tile);
        multiply_parts(*matmuls.output, at_.weights, at_.values,
                       at_.output + offset_of(tile, cut_.value_features, call_.real_));
      }
      args::Repacking output = by_query(problem_.output, at_.output);
      output.tensor = tensors_.result(problem_.output);
      output.row_factors = address(at_.row_factors);
      output.remainder = tensors_.saved(problem_.remainder);
      launch_unpacking(output);
    }

    void backward() const {
      pack_operands();
      pack(problem_.output_gradient, by_query(problem_.output_gradient, at_.output_gradient));
      for (const Tile& tile : tiles_) {
        const TileMatmuls& matmuls = call_.matmuls_.at(tile.shape());
        const std::size_t gradient =
            at_.output_gradient + offset_of(tile, cut_.value_features, problem_.dtype());
        const bool adds = &tile != &tiles_.front();
        multiply(*matmuls.scores, queries_of(tile), at_.keys, at_.products);
        multiply(*matmuls.weight_gradients, gradient, at_.values, at_.weight_gradients);
        launch_softmax(tile);
        multiply_parts(*matmuls.query_gradient, at_.score_gradients, at_.keys,
                       at_.query_gradient + offset_of(tile, cut_.features, call_.real_));
        multiply_parts(*matmuls.key_gradient, at_.score_gradients, queries_of(tile),
                       at_.key_gradient, adds);
        multiply_parts(*matmuls.value_gradient, at_.weights, gradient, at_.value_gradient, adds);
      }
      unpack(problem_.query_gradient, by_query(problem_.query, at_.query_gradient), scoring_.scale);
      unpack(problem_.key_gradient, by_key(problem_.key, at_.key_gradient), scoring_.scale);
      unpack(problem_.value_gradient, by_key(problem_.value, at_.value_gradient), 0);
    }

   private:
    using Tensor = AttentionProblem::Tensor;

    void* pointer(std::size_t offset) const {
      return static_cast<std::byte*>(arguments_.workspace) + offset;
    }
    args::Address address(std::size_t offset) const { return device_address(pointer(offset)); }

    // Of the tile's first row in a packed unit, in bytes.
    static std::size_t offset_of(const Tile& tile, std::int64_t columns, DType dtype) {
      return static_cast<std::size_t>(tile.first_row * columns) * element_size(dtype);
    }
    std::size_t queries_of(const Tile& tile) const {
      return at_.queries + offset_of(tile, cut_.features, problem_.dtype());
    }

    // For a tensor of this shape, whose own place is yet to be filled in.
    args::Repacking by_key(const Tensor& like, std::size_t packed) const {
      return {.packed = address(packed),
              .first_unit = tiles_.front().first_unit,
              .units = tiles_.front().units,
              .key_heads = problem_.key_heads(),
              .group = 1,
              .length = like.shape[2],
              .features = like.shape[3],
              .rows = cut_.keys,
              .columns = round_up(like.shape[3], kSideUnit)};
    }
    args::Repacking by_query(const Tensor& like, std::size_t packed) const {
      args::Repacking copy = by_key(like, packed);
      copy.group = problem_.group();
      copy.rows = cut_.rows;
      return copy;
    }

    void launch_copy(CUfunction kernel, const args::Repacking& copy, std::int64_t rows) const {
      const std::int64_t threads = copy.units * rows * copy.columns / kSideUnit;
      launch_with({kernel, divide_up(threads, args::kAttentionThreads), args::kAttentionThreads},
                  copy, arguments_);
    }
    void launch_unpacking(const args::Repacking& copy) const {
      launch_copy(call_.unpack_, copy, copy.length * copy.group);
    }

    void pack(const Tensor& operand, args::Repacking copy) const {
      copy.tensor = tensors_.operand(operand);
      launch_copy(call_.pack_, copy, copy.rows);
    }
    void unpack(const Tensor& result, args::Repacking copy, args::Address scale) const {
      copy.tensor = tensors_.result(result);
      copy.scale = scale;
      launch_unpacking(copy);
    }

    void pack_operands() const {
      pack(problem_.query, by_query(problem_.query, at_.queries));
      pack(problem_.key, by_key(problem_.key, at_.keys));
      pack(problem_.value, by_key(problem_.value, at_.values));
    }

    void multiply(const InnerMatmul& matmul, std::size_t a, std::size_t b, std::size_t out,
                  bool adds = false) const {
      const kernels::ProductOperands operands{pointer(a), pointer(b), pointer(out),
                                              pointer(at_.matmuls), arguments_.stream};
      adds ? matmul.accumulate(operands) : matmul.run(operands);
    }
    void multiply_parts(const InnerMatmul& matmul, std::size_t factors, std::size_t b,
                        std::size_t out, bool adds = false) const {
      const std::size_t part_bytes = call_.tile_elements_ * element_size(problem_.dtype());
      for (int part = 0; part < call_.parts_; ++part) {
        multiply(matmul, factors + part * part_bytes, b, out, adds || part > 0);
      }
    }

    void launch_softmax(const Tile& tile) const {
      constexpr std::int64_t kWarps = args::kAttentionThreads / 32;
      const std::int64_t warps_in_row = tile.width > kWidestWarpRow ? kWarps : 1;
      // Rows come in multiples of 8, so no warp is spare.
      static_assert(kSideUnit % kWarps == 0);
      launch_with(
          {call_.softmax_, tile.units * tile.rows * warps_in_row / kWarps, args::kAttentionThreads},
          args::ScoreTile{.scoring = scoring_,
                          .first_unit = tile.first_unit,
                          .first_row = tile.first_row,
                          .rows = tile.rows,
                          .width = tile.width,
                          .warps_in_row = warps_in_row,
                          .part_stride = call_.tile_elements_,
                          .products = address(at_.products),
                          .weights = address(at_.weights),
                          .row_factors = address(at_.row_factors),
                          .all_rows = cut_.rows,
                          .weight_gradients = address(at_.weight_gradients),
                          .score_gradients = address(at_.score_gradients)},
          arguments_);
    }

    const QueryBlocks& call_;
    const AttentionProblem& problem_;
    const Blocking& cut_;
    const BlockMemory& at_;
    const kernels::Arguments& arguments_;
    BoundTensors tensors_;
    args::Scoring scoring_;
    std::vector<Tile> tiles_;
  };

  AttentionProblem problem_;
  bool forward_;
  DType real_;
  int parts_;  // Of each factor. See store_factors() in query_blocks.cu.
  Blocking cut_;
  std::int64_t tile_elements_;
  std::map<std::array<std::int64_t, 3>, TileMatmuls> matmuls_;
  std::size_t matmul_workspace_bytes_ = 0;
  WorkspaceLayout layout_;
  BlockMemory at_;
  CUfunction pack_ = nullptr;
  CUfunction unpack_ = nullptr;
  CUfunction softmax_ = nullptr;
};

}  // namespace

kernels::CallRef plan_query_blocks(Context& context, const AttentionProblem& problem,
                                   std::int64_t most_scores) {
  auto call = std::make_shared<QueryBlocks>(problem, most_scores);
  return call->plan(context) ? call : nullptr;
}

}  // namespace weft::cuda
