// Linked into every test program. Its settings are in the environment so that the processes that a
// test starts have them too.
#include <cstdlib>

namespace {

// Before any static, since that might run an op.
[[gnu::constructor(101)]] void set_up_environment() {
  // Tests count compiles, and leave the user's cache alone.
  setenv("WEFT_CACHE", "0", /*overwrite=*/1);
  setenv("WEFT_VERIFY", "1", /*overwrite=*/0);
}

}  // namespace
