// A call: one problem, planned and ready to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace weft::kernels {

// A CPU kernel that a call runs on each part of its first result, once, as soon as that is final.
struct Epilogue {
  // Each task takes Call::epilogue_lanes() elements, counted as they lie in memory.
  void (*function)(const std::uint64_t* arguments, std::int32_t begin, std::int32_t end);
  const std::uint64_t* arguments;
  std::int32_t lanes;
  // What else it reads or writes that is laid out as the result is, to be fetched beforehand.
  std::span<const void* const> prefetched;

  void operator()(std::int64_t first, std::int64_t count) const {
    function(arguments, static_cast<std::int32_t>(first) / lanes,
             static_cast<std::int32_t>(first + count) / lanes);
  }
};

// The form in which a call works on its problem's constant operand, and in which its caller may
// keep that. The results have the same bits whether it does or not.
struct Packing {
  std::string name;  // Equal for calls that can use each other's.
  std::size_t bytes = 0;
};

// The memory of one run. Each pointer is to the first element. On a GPU it is aligned as the call's
// kind asks; on the CPU, only to that element.
struct Arguments {
  std::span<const void* const> operands;
  std::span<void* const> results;
  void* workspace = nullptr;
  void* stream = nullptr;  // The CUstream, on a GPU.
  const Epilogue* epilogue = nullptr;
  const void* packed = nullptr;  // When set, it takes the place of the constant operand.
  std::span<std::byte> spare;    // For a call that has outgrown its workspace.
};

// May be run from any thread. On a GPU, run() only queues work, so it may be captured.
class Call {
 public:
  virtual ~Call() = default;

  // The library and its choice of algorithm, for reports.
  virtual std::string name() const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  // The size of the spare that it wants: 0, unless the number of threads has changed since it was
  // planned and its workspace no longer does. Given too little, it allocates as it runs.
  virtual std::size_t spare_bytes() const { return 0; }
  // If it takes an Epilogue, the number of elements that all parts are a multiple of. Otherwise 0.
  virtual std::int32_t epilogue_lanes() const { return 0; }
  virtual void run(const Arguments& arguments) const = 0;

  // A call may drop its machine code between runs, and make it again, except while what this
  // returns is held.
  virtual std::shared_ptr<const void> retain() const { return nullptr; }

  // Of 0 bytes if it has no constant operand, or works on that as it lies.
  virtual Packing packing() const { return {}; }
  // Writes the constant operand to `packed`, in that form. It uses no other operand or result.
  virtual void pack(const Arguments& /*arguments*/, void* /*packed*/) const {}
};

using CallRef = std::shared_ptr<const Call>;

}  // namespace weft::kernels
