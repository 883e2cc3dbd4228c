// What carries bytes between the ranks' hosts.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/dist/collective.h"
#include "runtime/dist/world.h"

namespace weft::dist {

// One thread at a time. Calls block, and have no time limit of their own.
class Transport {
 public:
  // Leaves the job, which every rank must do.
  virtual ~Transport() = default;

  virtual Place place() const = 0;
  // How many ranks, this one included, may run on this one's processors.
  virtual int processor_sharers() const = 0;

  // Short messages. A long wait for one sleeps.
  virtual void send(int to, std::span<const char> message) = 0;
  virtual void receive(int from, std::span<char> message) = 0;

  virtual void run(const Collective& collective, const std::byte* in, std::byte* out) = 0;
};

// Opens Open MPI and joins the job. Throws Error, saying why, when it cannot.
std::unique_ptr<Transport> start_open_mpi();

// The library's name and release, without joining a job. Throws likewise.
std::string open_mpi_version();

}  // namespace weft::dist
