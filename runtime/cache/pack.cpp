#include "runtime/cache/pack.h"

#include "runtime/base/check.h"
#include "runtime/cache/records.h"

namespace weft::cache {

std::string make_pack(std::span<const Entry> entries) {
  std::string body;
  for (const Entry& entry : entries) append_record(body, {"pack", "entry", encode(entry)});
  return seal(kPackMagic, body);
}

std::vector<Entry> parse_pack(std::string_view bytes) {
  std::vector<Entry> entries;
  for (std::string_view body = unseal(kPackMagic, bytes); !body.empty();) {
    try {
      const Record record = take_record(body);
      if (record.tag != "pack" || record.name != "entry") fail("it is not an entry");
      entries.push_back(parse_entry(record.value));
    } catch (const Error& error) {
      fail("entry {}: {}", entries.size() + 1, error.what());
    }
  }
  return entries;
}

}  // namespace weft::cache
