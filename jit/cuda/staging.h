#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "jit/plan/backend.h"
#include "runtime/memory/memory.h"

namespace weft::cuda {

// A captured library call keeps the addresses that it was captured with, but the buffers that a run
// binds may move. One that keeps moving, such as a batch, is copied through a buffer that does not.
// One that moves seldom, such as a weight when a checkpoint is loaded, is used where it is, at the
// cost of a new capture.
class Staging {
 public:
  // `steps` are those that are captured.
  Staging(Device device, std::span<const compiler::Step> steps,
          std::span<const compiler::External> externals);

  // Notes what has moved since the last run, and returns the bindings that the steps are to use.
  std::span<const compiler::Binding> redirect(std::span<const compiler::Binding> bindings);

  // The addresses, after redirect(), that a capture would fix.
  const std::vector<std::uint64_t>& fixed_addresses() const { return fixed_addresses_; }

  // Queue the copies that go before and after the steps.
  void copy_in() const;
  void copy_out() const;

 private:
  // An external that a library call uses.
  struct Watched {
    std::size_t position = 0;
    compiler::External use;
    compiler::Binding bound;     // By the latest run.
    std::int64_t runs_here = 0;  // How many runs in a row have bound that buffer.
    std::int64_t runs_to_settle = 0;
    std::unique_ptr<Buffer> stage;
  };

  void observe(Watched& watched, const compiler::Binding& binding) const;

  Device device_;
  DeviceMemory& memory_;
  std::vector<Watched> watched_;
  std::vector<compiler::Binding> redirected_;
  std::vector<std::uint64_t> fixed_addresses_;
};

}  // namespace weft::cuda
