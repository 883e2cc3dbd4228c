// A node that a back end claims, as the problem that it puts: with sizes that may vary.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "jit/plan/backend.h"
#include "kernels/call.h"
#include "kernels/call_kind.h"
#include "runtime/base/hash.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

inline bool is_product(const ir::Node& node) {
  return node.is(ir::Primitive::Matmul) || ir::is_convolution(node.primitive());
}

// Whether no generated kernel computes the node, once the claims are settled: it is a call, a
// loop or a collective, and its operands must be in memory.
inline bool is_opaque(const ir::Node& node) {
  return !node.op->primitive || is_product(node) || node.is(ir::Primitive::Loop) ||
         node.is(ir::Primitive::Custom) || ir::is_collective(node.primitive());
}

// Whether the node converts a half type to float32.
inline bool widens_half(const ir::Graph& graph, const ir::Node& node) {
  return node.is(ir::Primitive::Convert) && is_half(graph.type(node.inputs[0]).dtype) &&
         graph.type(node.outputs[0]).dtype == DType::Float32;
}

// Where the elements of an operand or a result lie in a buffer, counted in elements.
struct View {
  // Adds `stride` times the number that is the program's input `input`, clamped to [0, last].
  struct Shift {
    std::size_t input = 0;
    ir::Size last;
    ir::Size stride;
  };

  DType dtype = DType::Float32;
  ir::Extents shape;
  ir::Extents strides;
  ir::Size offset;
  std::vector<Shift> shifts;
};

View dense_view(const ir::Type& type, const Layout& layout);
// Whether the view has each of a buffer's first `elements` once.
bool is_whole(const View& view, ir::Size elements);
// Whether the order of dimensions in memory is all that `storage` leaves open.
bool is_dense(const kernels::Storage& storage);
// For a storage that is not dense.
bool takes(const kernels::Storage& storage, const View& view);
// The layout nearest to `wanted` that any call with `storage` takes: a batch is outermost.
Layout plain_layout(const kernels::Storage& storage, std::size_t rank, const Layout& wanted);

// An operand that follows from inputs which the program does not change.
struct ConstantOperand {
  std::size_t position = 0;
  // Stands for how it is made of them.
  Hash recipe;
  // Their positions among the program's inputs. The first is the largest buffer. In the body of a
  // loop there are none: it is kept for one run of that loop.
  std::vector<std::size_t> sources;
};

struct CallSite {
  const kernels::CallKind* kind = nullptr;
  ir::Attributes attributes;
  std::vector<View> operands;
  std::vector<View> results;
  bool allow_tf32 = false;
  kernels::Tail tail;
  std::vector<std::string_view> tail_origins;  // The ops that it stands for, for reports.
  std::optional<ConstantOperand> constant;
  // Two for each product of the direct method, whatever method runs. 0 unless it is a product.
  ir::Size flops;
  // Names the op at its types, however its operands come to lie.
  Hash key;

  // Adds its operands too. The bias has that many elements.
  void add_tail(kernels::Tail parts, ir::Size channels);

  // The problem, with `integer` of each size and each other integer.
  kernels::Problem problem(const std::function<std::int64_t(ir::Size)>& integer) const;
  kernels::Problem sample_problem() const;
};

// Asks a back end about the nodes of one program.
class Claims {
 public:
  Claims(Backend& backend, const ir::Signature& signature)
      : planner_(backend.planner()), signature_(signature), has_tf32_(backend.target().has_tf32) {}

  // Null if the back end does not claim the op.
  const kernels::CallKind* kind_of(const ir::Node& node) const;
  // A claimed node, with every tensor dense. With `dtype`, they all have that.
  CallSite site_of(const ir::Graph& graph, const ir::Node& node,
                   std::optional<DType> dtype = std::nullopt) const;

  // Whether the back end claims the node, and has a way to compute it.
  bool takes(const ir::Graph& graph, const ir::Node& node,
             std::optional<DType> dtype = std::nullopt) const;
  // Whether it has a way for the site as it stands, which need not be the one that will run.
  bool takes(const CallSite& site) const;
  // The call that will run, at the sample's sizes, autotuned if the program is worth it. Null if
  // there is none.
  kernels::CallRef plan(const CallSite& site) const;

  // From now on takes() is false of the site's node, and of any like it.
  void refuse(const CallSite& site);

 private:
  kernels::Planner& planner_;
  const ir::Signature& signature_;
  bool has_tf32_;
  std::set<Hash> refused_;
};

}  // namespace weft::compiler
