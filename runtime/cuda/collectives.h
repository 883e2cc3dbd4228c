// Collectives on a GPU, through NCCL. A rank uses one GPU for them.
#pragma once

#include <weft/device.h>

#include <string>

#include "runtime/dist/collective.h"

namespace weft::cuda {

// Joins this rank's GPU to those of the others, unless it has. The first call is itself a
// collective on the host. Throws Error, saying why, when NCCL cannot be used.
void connect_ranks(Device device);

// Connects if need be, and queues the collective on the CUstream `stream`. If it does not end in
// time, the job does.
//
// It must not be captured. NCCL needs all ranks to capture a call together and to replay those very
// graphs, but each rank compiles and captures whenever its own sizes or addresses change.
void queue_collective(Device device, const dist::Collective& collective, const void* in, void* out,
                      void* stream);

// Throws Error when NCCL cannot be loaded.
std::string nccl_version();

}  // namespace weft::cuda
