#include <dlpack/dlpack.h>
#include <weft/dlpack.h>
#include <weft/weft.h>

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "runtime/memory/memory.h"
#include "tests/frontend/modes.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#endif

namespace weft::test {
namespace {

using Sizes = std::vector<std::int64_t>;

// Another library's array of the floats 0 to 11.
struct Foreign {
  Foreign(Sizes sizes, Sizes steps, std::uint64_t first = 0)
      : shape(std::move(sizes)), strides(std::move(steps)) {
    std::iota(values.begin(), values.end(), 0.F);
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensorVersioned* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
    managed.dl_tensor = {.data = values.data(),
                         .device = {kDLCPU, 0},
                         .ndim = static_cast<std::int32_t>(shape.size()),
                         .dtype = {kDLFloat, 32, 1},
                         .shape = shape.data(),
                         .strides = strides.empty() ? nullptr : strides.data(),
                         .byte_offset = first * sizeof(float)};
  }

  std::array<float, 12> values{};
  Sizes shape;
  Sizes strides;
  DLManagedTensorVersioned managed{};
  int deletions = 0;
};

TEST(DLPack, AnImportSharesDenseMemoryAndNeverWritesIt) {
  Foreign foreign({2, 3}, {1, 2}, /*first=*/1);
  Tensor x = from_dlpack(&foreign.managed);
  foreign.values[1] = 20;
  EXPECT_VALUES(x + 0, 20, 3, 5, 2, 4, 6);
  Tensor row = x[1];
  x = {};
  EXPECT_EQ(foreign.deletions, 0);
  row.mul_(2);
  EXPECT_VALUES(row, 4, 8, 12);
  EXPECT_EQ(foreign.values[2], 2);
  EXPECT_EQ(foreign.deletions, 1);
  row = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, AnImportTakesAnyStrides) {
  const auto expect_import = [](Foreign foreign, const std::vector<double>& values) {
    {
      const Tensor x = jit([&] { return from_dlpack(&foreign.managed); })();
      EXPECT_EQ(x.shape(), Shape(foreign.shape));
      EXPECT_TRUE(holds(x, values));
    }
    EXPECT_EQ(foreign.deletions, 1);
  };
  expect_import({{2, 2}, {}}, {0, 1, 2, 3});
  expect_import({{}, {}, 5}, {5});
  expect_import({{0, 3}, {9, 9}}, {});
  expect_import({{1, 3}, {-77, 1}}, {0, 1, 2});
  expect_import({{2, 2}, {6, 2}, 1}, {1, 3, 7, 9});
  expect_import({{2, 2}, {0, 1}}, {0, 1, 0, 1});
  expect_import({{2, 2}, {-4, 1}, 4}, {4, 5, 0, 1});
  expect_import({{2, 2}, {1, 1}}, {0, 1, 1, 2});
}

TEST(DLPack, ARefusedImportIsStillDeletedOnce) {
  const auto refuses = [](void (*spoil)(Foreign&), const char* cause) {
    Foreign foreign({2, 2}, {2, 1});
    spoil(foreign);
    EXPECT_ERROR(from_dlpack(&foreign.managed), cause);
    EXPECT_EQ(foreign.deletions, 1) << cause;
  };
  refuses([](Foreign& f) { f.managed.version.major = 2; }, "version 2");
  refuses([](Foreign& f) { f.managed.dl_tensor.dtype.code = kDLComplex; }, "no dtype");
  refuses([](Foreign& f) { f.managed.dl_tensor.dtype.lanes = 4; }, "4 lanes");
  refuses([](Foreign& f) { f.managed.dl_tensor.device.device_type = kDLMetal; }, "device type 8");
  refuses([](Foreign& f) { f.managed.dl_tensor.data = nullptr; }, "null");
  refuses([](Foreign& f) { f.managed.dl_tensor.ndim = -1; }, "no shape");
  refuses([](Foreign& f) { f.shape[0] = -2; }, "negative");
  refuses([](Foreign& f) { f.strides[0] = INT64_MIN; }, "too large");
  refuses([](Foreign& f) { f.strides[0] = INT64_MAX / 2; }, "too large");
  EXPECT_ERROR(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), "null");
  EXPECT_ERROR(to_dlpack(Tensor()), "to_dlpack: the tensor is undefined");
}

TEST(DLPack, AnExportOutlivesItsTensorAndIsNeverOverwritten) {
  const std::size_t before = memory_of(Device::cpu()).use().allocated;
  Tensor x = tensor({1.F, 2.F});
  DLManagedTensorVersioned* first = to_dlpack(x);
  DLManagedTensor* second = to_dlpack_legacy(x);
  EXPECT_EQ(first->dl_tensor.data, second->dl_tensor.data);
  EXPECT_EQ(first->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  second->deleter(second);
  x.mul_(10);
  EXPECT_VALUES(x, 10, 20);
  x = {};
  EXPECT_EQ(static_cast<float*>(first->dl_tensor.data)[1], 2);
  first->deleter(first);
  EXPECT_EQ(memory_of(Device::cpu()).use().allocated, before);
}

TEST(DLPack, EveryDTypeAndLayoutComesBack) {
  const nn::Conv2d channels_last(2, 3, {1, 2});
  DLManagedTensor* exported = to_dlpack_legacy(channels_last.weight);
  EXPECT_EQ(Sizes(exported->dl_tensor.strides, exported->dl_tensor.strides + 4),
            (Sizes{4, 1, 4, 2}));
  EXPECT_TRUE(holds(from_dlpack(exported), channels_last.weight.to_vector<double>()));

  std::vector<Tensor> all = {tensor(1.5), tensor({{1, 2}, {3, 4}}).t(),
                             from_host(nullptr, {0, 2}, DType::Int8)};
  for (int dtype = 0; dtype <= static_cast<int>(DType::Float64); ++dtype) {
    all.push_back(tensor({0, 1, 100}, {.dtype = static_cast<DType>(dtype)}));
  }
  for (const Tensor& x : all) {
    const Tensor back = from_dlpack(to_dlpack(x));
    EXPECT_EQ(back.dtype(), x.dtype());
    EXPECT_EQ(back.shape(), x.shape());
    EXPECT_TRUE(holds(back, x.to_vector<double>()));
  }
}

#if WEFT_WITH_CUDA
// The simulated device reports any two accesses that no event orders.
TEST(DLPack, WorkOnAnotherStreamIsOrderedWithWefts) {
  const Device gpu = Device::cuda();
  const Tensor start = tensor({1.F, 2.F}, {.device = gpu});
  const Buffer theirs(gpu, 2 * sizeof(float));
  CUstream stream = nullptr;
  cuda::check(cuda::driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0), "");

  Tensor x = start * 3;
  DLManagedTensorVersioned* exported = to_dlpack(x, {.stream = stream});
  EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
  const auto copy = [&] {
    cuda::check(cuda::driver().cuMemcpyDtoDAsync(cuda::device_address(theirs.data()),
                                                 cuda::device_address(exported->dl_tensor.data),
                                                 theirs.bytes(), stream),
                "copy");
  };
  copy();
  exported->deleter(exported);
  x.add_(1);

  exported = to_dlpack(x, {.stream = stream});
  copy();
  Foreign foreign({2}, {1});
  foreign.managed.dl_tensor.data = theirs.data();
  foreign.managed.dl_tensor.device = {kDLCUDA, 0};
  const Tensor doubled = from_dlpack(&foreign.managed, {.stream = stream}) * 2;
  EXPECT_EQ(foreign.deletions, 1);
  copy();
  exported->deleter(exported);
  EXPECT_VALUES(doubled, 8, 14);
}

TEST(DLPack, TheDeleterLeavesTheCallersCudaContextCurrent) {
  const auto current = [] {
    CUcontext context = nullptr;
    cuda::check(cuda::driver().cuCtxGetCurrent(&context), "name its context");
    return context;
  };
  const auto expect_kept = [&](const std::function<void()>& choose_context) {
    DLManagedTensorVersioned* exported = to_dlpack(tensor({1.F}, {.device = Device::cuda()}));
    choose_context();
    auto* const callers = current();
    exported->deleter(exported);
    EXPECT_EQ(current(), callers);
  };
  expect_kept([] { cuda::driver().cuCtxSetCurrent(nullptr); });
  expect_kept([] { cuda::Context::of(Device::cuda(cuda_device_count() - 1)).make_current(); });
}
#endif

}  // namespace
}  // namespace weft::test
