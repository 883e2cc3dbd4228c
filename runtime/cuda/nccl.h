// NCCL as a table of function pointers, like those of libraries.h. It stands apart because its
// header is heavy, and because a build may lack it (WEFT_NCCL).
#pragma once

#include <nccl.h>

#define WEFT_NCCL_FUNCTIONS(X) \
  X(ncclGetVersion)            \
  X(ncclGetErrorString)        \
  X(ncclGetLastError)          \
  X(ncclGetUniqueId)           \
  X(ncclCommInitRank)          \
  X(ncclCommGetAsyncError)     \
  X(ncclAllReduce)             \
  X(ncclBroadcast)             \
  X(ncclAllGather)

namespace weft::cuda {

struct Nccl {
#define WEFT_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;
  WEFT_NCCL_FUNCTIONS(WEFT_FUNCTION_POINTER)
#undef WEFT_FUNCTION_POINTER
};

// For a test program, before anything uses NCCL.
void override_nccl(const Nccl& table);

}  // namespace weft::cuda
