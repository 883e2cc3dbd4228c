#include "tests/sim/grid.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <exception>
#include <numeric>
#include <random>
#include <span>

#include "tests/sim/state.h"

namespace weft::sim {
namespace {

namespace context = boost::context;
using Word = HostInterface::Word;

static_assert(Word{1} << HostInterface::kGranuleBits == kGranule);

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;
// Not a multiple of the page size, so that the tops of the stacks fall in different cache sets.
constexpr std::size_t kStackBytes = 128 * 1024 + 448;

std::span<std::byte> stacks() {
  constexpr std::size_t kBytes = kMaxThreads * kStackBytes;
  static auto* const memory = new std::byte[kBytes];
  return {memory, kBytes};
}

// A Boost.Context stack allocator for one of stacks().
struct FixedStack {
  std::size_t index;

  context::stack_context allocate() const {
    context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = stacks().data() + (index + 1) * kStackBytes;
    return stack;
  }
  void deallocate(context::stack_context& /*stack*/) const noexcept {}
};

Dim3 unflatten(std::uint64_t index, Dim3 size) {
  if (index < size.x) return {static_cast<unsigned>(index), 0, 0};  // Spares two divisions.
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

// Who used one byte of shared memory, and in which interval between barriers.
struct SharedByte {
  static constexpr unsigned kSeveral = ~0U;

  std::uint64_t written_in = 0;
  std::uint64_t read_in = 0;
  unsigned writer = 0;
  unsigned reader = 0;
};

struct SharedArray {
  void* data = nullptr;
  std::vector<SharedByte> bytes;
};

struct Thread {
  context::fiber waiting;  // While it is at a barrier or a shuffle.
  Word offered = 0;
  unsigned source_lane = 0;
  Word received = 0;
};

// A fiber runs one thread after another until one of them has to wait. So a kernel with no barrier
// is a plain loop on one fiber, and any other gets a fiber for each thread.
class Grid {
 public:
  Grid(const Function& function, const Launch& launch, const Actor& actor);

  void run();

 private:
  void connect_host();
  void run_block();
  void start_fiber(std::size_t stack);
  void resume(context::fiber fiber);
  void enter(unsigned thread);
  void wait();

  void barrier();
  Word shuffle(unsigned mask, Word bits, unsigned lane);
  void declare_shared(void* data, Word bytes);
  void check_access(Address address, Word bytes, bool write);
  void check_shared(std::span<SharedByte> bytes, bool write) const;

  // The one that is running, for the kernel's calls.
  static inline Grid* running_ = nullptr;

  HostEntry entry_;
  const Launch& launch_;
  const Actor& actor_;
  std::vector<const void*> arguments_;
  HostInterface host_;
  std::minstd_rand random_;

  std::vector<SharedArray> shared_;
  std::uint64_t interval_ = 0;

  std::vector<unsigned> order_;
  std::size_t started_ = 0;
  std::size_t finished_ = 0;
  unsigned current_ = 0;
  std::vector<unsigned> ready_;
  std::size_t at_barrier_ = 0;
  std::array<unsigned, kMaxThreads / kWarpSize> at_shuffle_{};
  context::fiber* scheduler_ = nullptr;  // How the fiber that is running gets back.
  std::exception_ptr failure_;
  std::vector<Thread> threads_;
};

Grid::Grid(const Function& function, const Launch& launch, const Actor& actor)
    : entry_(function.module->host_entry(function, threads_of(launch))),
      launch_(launch),
      actor_(actor),
      random_(actor.tick),
      order_(volume(launch.block)),
      threads_(volume(launch.block)) {
  for (const auto& argument : launch.arguments) arguments_.push_back(argument.data());
  std::iota(order_.begin(), order_.end(), 0U);
  std::ranges::shuffle(order_, random_);
  connect_host();
}

void Grid::connect_host() {
  running_ = this;
  host_.stacks = reinterpret_cast<Word>(stacks().data());
  host_.stacks_bytes = stacks().size();
  std::memset(host_.cleared, 0xFF, sizeof(host_.cleared));
  host_.check_access = [](auto... arguments) { running_->check_access(arguments...); };
  host_.declare_shared = [](auto... arguments) { running_->declare_shared(arguments...); };
  host_.barrier = [] { running_->barrier(); };
  host_.shuffle = [](auto... arguments) { return running_->shuffle(arguments...); };
  host_.misaligned = [](Word address, Word alignment) {
    violate(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: {:#x} is not a multiple of {}", address,
            alignment);
  };
  host_.undefined = [](const char* what) { violate(CUDA_ERROR_LAUNCH_FAILED, "{}", what); };
}

void Grid::run() {
  std::vector<std::uint64_t> blocks(volume(launch_.grid));
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, random_);
  for (const std::uint64_t block : blocks) {
    host_.block_index = unflatten(block, launch_.grid);
    host_.block_size = launch_.block;
    host_.grid_size = launch_.grid;
    try {
      run_block();
    } catch (Violation& violation) {
      violation.message += format_text(" (block {}, thread {})", block, current_);
      throw;
    }
  }
}

void Grid::run_block() {
  ++interval_;
  for (const SharedArray& array : shared_) std::memset(array.data, kPoison, array.bytes.size());
  std::ranges::reverse(order_);
  started_ = 0;
  finished_ = 0;
  for (std::size_t stack = 0; started_ < order_.size(); ++stack) start_fiber(stack);
  while (!ready_.empty()) {
    enter(ready_.back());
    ready_.pop_back();
    resume(std::move(threads_[current_].waiting));
  }
  if (finished_ == threads_.size()) return;
  violate(CUDA_ERROR_LAUNCH_FAILED,
          "divergence: {} threads wait at a barrier and {} at a shuffle that others never reach",
          at_barrier_, threads_.size() - finished_ - at_barrier_);
}

void Grid::start_fiber(std::size_t stack) {
  resume({std::allocator_arg, FixedStack{stack}, [this](context::fiber&& scheduler) {
            scheduler_ = &scheduler;
            try {
              while (started_ < order_.size()) {
                enter(order_[started_++]);
                entry_(&host_, arguments_.data());
                ++finished_;
              }
            } catch (const Violation&) {
              failure_ = std::current_exception();
            }
            return std::move(scheduler);
          }});
}

void Grid::resume(context::fiber fiber) {
  context::fiber stopped = std::move(fiber).resume();
  threads_[current_].waiting = std::move(stopped);
  if (failure_) std::rethrow_exception(failure_);
}

void Grid::enter(unsigned thread) {
  current_ = thread;
  host_.thread_index = unflatten(thread, launch_.block);
}

void Grid::wait() {
  context::fiber* scheduler = scheduler_;
  *scheduler = std::move(*scheduler).resume();
  scheduler_ = scheduler;
}

void Grid::barrier() {
  if (++at_barrier_ == threads_.size()) {
    at_barrier_ = 0;
    ++interval_;
    ready_ = order_;
  }
  wait();
}

Word Grid::shuffle(unsigned mask, Word bits, unsigned lane) {
  const unsigned first = current_ / kWarpSize * kWarpSize;
  const std::size_t lanes = std::min<std::size_t>(kWarpSize, threads_.size() - first);
  mask &= ~0U >> (kWarpSize - lanes);
  require((mask >> (current_ - first) & 1) != 0, "a shuffle's mask leaves out its own lane");
  require((mask >> lane & 1) != 0, "a shuffle reads lane {}, which takes no part", lane);
  Thread& self = threads_[current_];
  self.offered = bits;
  self.source_lane = lane;
  unsigned& arrived = at_shuffle_[first / kWarpSize];
  arrived |= 1U << (current_ - first);
  if ((arrived & mask) == mask) {
    arrived &= ~mask;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      const unsigned thread = first + std::countr_zero(rest);
      threads_[thread].received = threads_[first + threads_[thread].source_lane].offered;
      ready_.push_back(thread);
    }
  }
  wait();
  return self.received;
}

void Grid::declare_shared(void* data, Word bytes) {
  if (std::ranges::find(shared_, data, &SharedArray::data) != shared_.end()) return;
  std::memset(data, kPoison, bytes);
  shared_.push_back({data, std::vector<SharedByte>(bytes)});
}

void Grid::check_access(Address address, Word bytes, bool write) {
  if (is_device_address(address)) {
    touch(actor_, address, bytes, write ? Access::Write : Access::Read);
    const Word granule = address / kGranule;
    if (granule_is_whole(address)) {
      host_.cleared[write ? 1 : 0][granule % HostInterface::kRemembered] = granule;
    }
    return;
  }
  for (SharedArray& array : shared_) {
    const std::size_t offset = address - reinterpret_cast<Address>(array.data);
    if (offset < array.bytes.size() && offset + bytes <= array.bytes.size()) {
      check_shared(std::span(array.bytes).subspan(offset, bytes), write);
      return;
    }
  }
  if (is_pinned(address, bytes)) return;
  violate(CUDA_ERROR_ILLEGAL_ADDRESS,
          "out of bounds: {} bytes at {:#x} are neither device memory nor in a shared array", bytes,
          address);
}

// Threads that write the same byte are let through, since they may all write the same value. If
// they do not, the shuffled order shows it.
void Grid::check_shared(std::span<SharedByte> bytes, bool write) const {
  for (SharedByte& byte : bytes) {
    const bool read_by_others = byte.read_in == interval_ && byte.reader != current_;
    const bool written_by_others = byte.written_in == interval_ && byte.writer != current_;
    if (write ? read_by_others : written_by_others) {
      violate(CUDA_ERROR_LAUNCH_FAILED,
              "missing barrier: one thread reads shared memory that another writes");
    }
    if (write) {
      byte.written_in = interval_;
      byte.writer = current_;
    } else {
      byte.read_in = interval_;
      byte.reader = read_by_others ? SharedByte::kSeveral : current_;
    }
  }
}

}  // namespace

void run_grid(const Function& function, const Launch& launch, const Actor& actor) {
  Grid(function, launch, actor).run();
}

}  // namespace weft::sim
