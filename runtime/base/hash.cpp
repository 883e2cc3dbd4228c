#include "runtime/base/hash.h"

#include <xxhash.h>

#include "runtime/base/check.h"

namespace weft {

Hash hash_bytes(const void* data, std::size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  return {hash.low64, hash.high64};
}

std::string to_string(Hash hash) { return format_text("{:016x}{:016x}", hash.high, hash.low); }

}  // namespace weft
