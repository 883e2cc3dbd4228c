#include "runtime/cache/entry.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/base/hash.h"
#include "runtime/base/parse.h"
#include "runtime/cache/records.h"

namespace weft::cache {
namespace {

constexpr std::size_t kHashDigits = 32;

void append_fields(std::string& body, std::string_view tag, const Fields& fields) {
  for (const Field& field : fields) append_record(body, {tag, field.name, field.value});
}

Fields take_fields(std::string_view& body, const std::string& tag) {
  Fields fields;
  while (body.starts_with(tag + ' ')) {
    const Record record = take_record(body);
    fields.push_back({std::string(record.name), std::string(record.value)});
  }
  return fields;
}

std::string_view take_value(std::string_view& body, std::string_view name) {
  const Record record = take_record(body);
  if (record.tag != "entry" || record.name != name) fail("it lacks the record '{}'", name);
  return record.value;
}

std::string encode(const Key& key) {
  std::string body;
  append_record(body, {"entry", "kind", name_of(key.kind)});
  append_fields(body, "key", key.fields);
  return body;
}

}  // namespace

std::optional<Kind> kind_named(std::string_view name) {
  const auto found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kKindNames.begin());
}

std::string_view value_of(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::string_view() : found->value;
}

std::string file_name(const Key& key) {
  return format_text("{}.{}", to_string(hash_text(encode(key))), name_of(key.kind));
}

std::optional<Kind> kind_of_file(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kHashDigits || name[kHashDigits] != '.') {
    return std::nullopt;
  }
  return kind_named(name.substr(kHashDigits + 1));
}

std::string encode(const Entry& entry) {
  std::string body = encode(entry.key);
  append_record(body, {"entry", "created", std::to_string(entry.created)});
  append_record(body, {"entry", "replaced", entry.replaced});
  append_fields(body, "text", entry.texts);
  append_record(body, {"entry", "data", entry.data});
  return seal(kEntryMagic, body);
}

Entry parse_entry(std::string_view bytes) {
  std::string_view body = unseal(kEntryMagic, bytes);
  const std::optional<Kind> kind = kind_named(take_value(body, "kind"));
  if (!kind) fail("its kind is unknown");
  Entry entry{.key = {*kind, take_fields(body, "key")}};
  entry.created = parse_number<std::int64_t>(take_value(body, "created")).value_or(-1);
  if (entry.created < 0) fail("its time of creation is malformed");
  entry.replaced = take_value(body, "replaced");
  entry.texts = take_fields(body, "text");
  entry.data = take_value(body, "data");
  if (!body.empty()) fail("something follows its data");
  return entry;
}

}  // namespace weft::cache
