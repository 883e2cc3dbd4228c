// An op sees what borrowed memory held when the op was called.
#include <weft/autograd.h>
#include <weft/checkpoint.h>
#include <weft/memory.h>

#include <array>

#include "runtime/memory/memory.h"
#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Borrowed : public test::ModeTest {
 protected:
  // Memory on the device, which the test rewrites behind the back of its tensors.
  class Memory {
   public:
    explicit Memory(std::size_t count) : buffer_(device(), count * sizeof(float)) {}
    void set(const std::vector<float>& values) const {
      memory_of(device()).copy_from_host(buffer_.data(), values.data(), buffer_.bytes());
    }
    Tensor tensor(bool immutable = false) const {
      return borrow(buffer_.data(), {buffer_.bytes() / sizeof(float)}, DType::Float32,
                    {.device = device(), .immutable = immutable});
    }

   private:
    Buffer buffer_;
  };
};

TEST_P(Borrowed, MemoryMayChangeInsideABody) {
  const Memory memory(2);
  const Tensor outside = memory.tensor();
  const auto f = jit([&](bool inside) {
    const Tensor x = inside ? memory.tensor() : outside;
    Tensor total = zeros({3}, here());
    for (const float value : {0, 1, 2}) {
      memory.set({value, 0});
      total = total + stack({x.sum(), x[0], x.expand({2, 2}).sum()});
    }
    return total;
  });
  EXPECT_VALUES(f(false), 3, 3, 6);
  EXPECT_VALUES(f(true), 3, 3, 6);
}

TEST_P(Borrowed, ABackwardPassSeesTheOldData) {
  const Memory memory(2);
  const Tensor x = memory.tensor();
  const auto product = [](const Tensor& a, const Tensor& b) { return a * b; };
  const std::function<Tensor(const Tensor&)> forwards[] = {
      [&](const Tensor& w) { return w * x; }, [&](const Tensor& w) { return w * x.view({1, 2}); },
      [&](const Tensor& w) { return checkpoint(product, w, x); },
      [&](const Tensor& w) { return vmap([&](const Tensor& row) { return row * x; })(w[None]); }};
  for (const auto& forward : forwards) {
    const Tensor w = leaf({0, 0});
    memory.set({1, 2});
    const Tensor loss = jit([&] { return forward(w).sum(); })();
    memory.set({7, 8});
    loss.backward();
    EXPECT_VALUES(w.grad(), 1, 2);
  }
}

TEST_P(Borrowed, AGradientDoesNotFollowTheMemory) {
  const Memory memory(2);
  const Tensor w = leaf({0, 0});
  memory.set({1, 2});
  w.backward(memory.tensor());
  memory.set({7, 8});
  EXPECT_VALUES(w.grad(), 1, 2);
}

TEST_P(Borrowed, AChangeInPlaceStartsFromThePresentData) {
  const Memory memory(2);
  const Tensor x = memory.tensor();
  jit([&] {
    memory.set({1, 2});
    x[0].fill_(5);
    memory.set({7, 8});
  })();
  EXPECT_VALUES(x, 5, 2);
  EXPECT_VALUES(memory.tensor(), 7, 8);
}

TEST_P(Borrowed, OnlyWhatIsReadIsCopied) {
  constexpr std::size_t kCount = 1 << 16;
  const Memory memory(kCount);
  memory.set(std::vector<float>(kCount, 1));
  const auto copied_by = [&](const std::function<Tensor()>& read) {
    const std::size_t before = memory_stats(device()).allocated_bytes;
    std::size_t during = 0;
    jit([&] {
      Tensor total = read();
      for (int i = 0; i < 8; ++i) total = total + read();
      during = memory_stats(device()).allocated_bytes;
      return total;
    })();
    return (during - before) / (kCount * sizeof(float));
  };
  EXPECT_EQ(copied_by([x = memory.tensor(true)] { return x.sum(); }), 0);
  EXPECT_EQ(copied_by([x = memory.tensor()] { return x[3] * 2; }), 0);
  if (device().is_cpu()) {
    EXPECT_EQ(copied_by([x = memory.tensor()] { return x.sum(); }), if_jitted(1));
  }
}

TEST(BorrowedLabels, AreCheckedAsTheyAreNow) {
  std::array<std::int64_t, 1> label{0};
  const Tensor labels = borrow(label.data(), {1});
  EXPECT_VALUES(one_hot(labels, 2), 1, 0);
  label[0] = 2;
  EXPECT_ERROR(one_hot(labels, 2), "the label 2 is out of range");
}

WEFT_IN_EVERY_MODE(Borrowed);

}  // namespace
}  // namespace weft
