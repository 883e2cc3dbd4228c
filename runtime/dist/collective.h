// An exchange of one vector among all the ranks of a job.
#pragma once

#include <weft/dtype.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::dist {

enum class Reduction : std::uint8_t { Sum, Mean, Product, Min, Max };

std::string to_string(Reduction reduction);
std::optional<Reduction> parse_reduction(std::string_view name);

// MPI counts in an int, and an all-gather cannot go in pieces.
inline constexpr std::size_t kMaxGatheredBytes = 0x7FFF'FFFF;

struct Collective {
  enum class Kind : std::uint8_t { AllReduce, Broadcast, AllGather };

  Kind kind = Kind::AllReduce;
  // An all-reduce takes int32, int64, float32 and float64. The others move bytes.
  DType dtype = DType::Float32;
  std::int64_t count = 1;  // The elements that each rank gives.
  int ranks = 1;
  Reduction reduction = Reduction::Sum;
  int root = 0;

  std::size_t bytes() const { return static_cast<std::size_t>(count) * element_size(dtype); }
};

// "all_reduce (sum) of float32[1000]".
std::string to_string(const Collective& collective);

}  // namespace weft::dist
