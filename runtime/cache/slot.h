// The disk cache as the compiler uses it. Trouble with the folder is one warning, never an error.
#pragma once

#include <optional>
#include <string>

#include "runtime/cache/entry.h"

namespace weft::cache {

// The place of one entry. With the cache off, it finds nothing and keeps nothing.
class Slot {
 public:
  // The key is `subject`, then `environment`, then Weft's build id.
  Slot(Kind kind, Fields subject, const Fields& environment);

  const Key& key() const { return key_; }

  std::optional<Entry> find();
  // The same for an entry that most keys never get, and so counts as neither a hit nor a miss.
  std::optional<Entry> peek();
  // Says that what find() gave is of no use after all.
  void reject(std::string reason);
  void store(std::string data, Fields texts = {});

 private:
  Key key_;
  std::string rejection_;
};

}  // namespace weft::cache
