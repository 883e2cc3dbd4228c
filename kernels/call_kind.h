// What a back end declares of an op that it claims. The compiler's passes know calls only by this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/call.h"
#include "kernels/problem.h"

namespace weft::kernels {

// How a call takes its tensors. An operand that lies otherwise is copied first.
struct Storage {
  enum class Order : std::uint8_t {
    RowMajor,      // Dense.
    ChannelsLast,  // Dense.
    ColumnMajor,   // Dense. With a batch before them, the last two dimensions change places.
    // One of the last two dimensions has the stride 1, and the other a stride of at least that
    // one's size. Those before them, the batch, have any strides, and an operand's may be 0.
    Matrices,
    Rows,  // The last dimension, if there is one, has the stride 1. The others have any.
    Any,
  };

  Order order = Order::RowMajor;
  // The rest is for the last three orders, in which an operand may be a view of a larger tensor.
  // Whether one stride must step through the whole batch.
  bool flat_batch = false;
  // The first element's distance from the start of its buffer, in bytes, is a multiple of this.
  std::int64_t alignment = 1;
  // Whether that distance may depend on a number that each run gives, as the start of a slice does.
  bool moving_start = false;
};

// One way to compute a problem.
struct Candidate {
  // Unique among the problem's candidates. The disk cache keeps the winner's.
  std::string name;
  // Null if it turns out not to take the problem. It may be called after the problem has gone.
  std::function<CallRef()> plan;
  // The time that it is expected to take, in a unit that the problem's candidates share. Of equal
  // ones, the first is preferred.
  double cost = 1;
  // Its measured time is multiplied by this, for work that it leaves to others.
  double handicap = 1;
  // Whether the same operands always give the same bits.
  bool deterministic = true;
  // The others' results are compared with this one's, unless the kind has `expectations`.
  bool trusted = false;
};

// What an operand holds while calls are tried: pseudo-random numbers, which repeat. Reals are
// multiples of 1/64 from -1 to 1, and so exact in every type. Integers of one byte are under 8 in
// magnitude, and wider ones are 0 or 1.
struct TrialOperand {
  // Elements from `offset` on that hold other values than the period's.
  struct Patch {
    std::int64_t offset = 0;
    std::vector<double> values;
  };

  std::vector<double> period;
  std::vector<Patch> patches;

  // The period's value. `offset` counts elements as they lie in memory.
  double operator[](std::int64_t offset) const {
    return period[static_cast<std::size_t>(offset) % period.size()];
  }
};

// Changes a trial's operands, where random ones do not make a meaningful problem.
using TrialShaper = std::function<void(const Problem&, std::span<TrialOperand>)>;

// What one element of a result must be, after a trial.
struct Expectation {
  std::size_t result = 0;
  Dims index;
  double value = 0;
  double tolerance = 0;
};

// Why calls are tried.
enum class Purpose : std::uint8_t { Timing, Checking };

struct CallKind {
  std::string op;
  Storage operands;
  Storage results;

  // What it may absorb. Each problem that asks for one of these can still be refused.
  // A prologue: an operand that is only a narrower one, converted, is read in that dtype.
  bool widens_operands = false;
  // The longest tail that it takes. A shorter one has a bias too, which runs along the dimension
  // that is innermost in a dense result.
  Tail tail;
  bool runs_block_kernels = false;  // See BlockKernel.
  // The operand that is worth keeping ready while it stays the same, if there is one.
  std::function<std::optional<std::size_t>(const Problem&)> weights;

  // The ways to compute a problem. With none, the op's definition runs.
  std::function<std::vector<Candidate>(const Problem&, bool tune)> candidates;
  // A label, which is also the key of a tuned choice: equal only where the candidates are.
  std::function<std::string(const Problem&)> describe = [](const Problem& problem) {
    return to_string(problem);
  };

  // The host memory that a plan is taken to hold, and how much of it the planner keeps for tuned
  // plans, and again for others. The default is measured for the generated GEMM.
  std::size_t plan_bytes = 2 << 10;
  std::size_t cache_bytes = 8 << 20;

  // The rest is for autotuning, and each may be null.
  TrialShaper shape_trial;
  // A sample of the right results for these operands, computed on the host.
  std::function<std::vector<Expectation>(const Problem&, std::span<const TrialOperand>)>
      expectations;
  // A smaller problem whose candidates, of the same names, are timed or checked in this one's
  // place.
  std::function<std::optional<Problem>(const Problem&, Purpose)> sample;
  // If timing would take more scratch memory than this, the cost model decides.
  std::function<std::size_t(const Problem&)> max_timing_bytes;
  // Candidates among which is the one called `name`, where listing them all is slow.
  std::function<std::vector<Candidate>(const Problem&, const std::string& name)> recall;
};

}  // namespace weft::kernels
