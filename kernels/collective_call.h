// A collective, as a library call that reads `a` and writes `out`.
#pragma once

#include "kernels/library_call.h"
#include "runtime/dist/collective.h"
#include "runtime/dist/world.h"

namespace weft::kernels {

// It has no candidates to choose from, so it is never timed. run() is for the host: a GPU's
// launcher queues collective_of() itself.
class CollectiveCall final : public LibraryCall {
 public:
  explicit CollectiveCall(const dist::Collective& collective) : collective_(collective) {}

  const dist::Collective& collective() const { return collective_; }

  std::string name() const override { return to_string(collective_); }
  std::size_t workspace_bytes() const override { return 0; }
  void run(const LibraryOperands& operands) const override {
    dist::run_on_host(collective_, operands.a, operands.out);
  }

 private:
  dist::Collective collective_;
};

// Null for any other call.
inline const dist::Collective* collective_of(const LibraryCall* call) {
  const auto* found = dynamic_cast<const CollectiveCall*>(call);
  return found == nullptr ? nullptr : &found->collective();
}

}  // namespace weft::kernels
