// The ranks of this job, and what they do together on the host.
//
// MPI leaves it undefined what happens when ranks make different calls. So each call here starts
// with a roll call, in which every rank says what it is about to do. If they differ, as when one
// has run out of batches or is exiting, all of them throw an Error that says so.
#pragma once

#include <string_view>

#include "runtime/dist/collective.h"

namespace weft::dist {

struct Place {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // Among the ranks of this host.
};

// Joins the other ranks at first use, and leaves them when the process exits. A process that no
// launcher started is alone, and loads no MPI.
const Place& place();

// Returns when all ranks have called it with the same `activity`, which completes "rank 1 is in".
void roll_call(std::string_view activity);

// Throws Error if `collective` was made for a job of another size.
void require_world_of(const Collective& collective);

// `in` and `out` do not overlap. The default activity is the collective's description.
void run_on_host(const Collective& collective, const void* in, void* out,
                 std::string_view activity = {});

}  // namespace weft::dist
