#include "runtime/cache/records.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/base/hash.h"
#include "runtime/base/parse.h"

namespace weft::cache {
namespace {

constexpr std::size_t kChecksumLineBytes = sizeof("checksum ") + 32;

std::string checksum_line(std::string_view body) {
  return format_text("checksum {}\n", to_string(hash_text(body)));
}

std::string_view take_until(std::string_view& text, char end) {
  const std::size_t at = text.find(end);
  if (at == std::string_view::npos) fail("a record's heading is incomplete");
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at + 1);
  return taken;
}

}  // namespace

std::string seal(std::string_view magic, std::string_view body) {
  return std::string(magic).append(checksum_line(body)).append(body);
}

std::string_view unseal(std::string_view magic, std::string_view bytes) {
  if (!bytes.starts_with(magic)) fail("it does not start with {:?}", magic);
  bytes.remove_prefix(magic.size());
  const std::string_view body = bytes.substr(std::min(kChecksumLineBytes, bytes.size()));
  if (!bytes.starts_with(checksum_line(body))) fail("it is damaged: its checksum does not match");
  return body;
}

void append_record(std::string& body, const Record& record) {
  body += format_text("{} {} {}\n", record.tag, record.value.size(), record.name);
  body.append(record.value) += '\n';
}

Record take_record(std::string_view& body) {
  std::string_view heading = take_until(body, '\n');
  if (std::ranges::any_of(heading, [](char letter) { return letter < ' ' || letter > '~'; })) {
    fail("a record's heading is not plain text");
  }
  const std::string_view tag = take_until(heading, ' ');
  const auto size = parse_number<std::size_t>(take_until(heading, ' ')).value_or(body.size());
  if (size >= body.size() || body[size] != '\n') fail("a record's size is wrong");
  const Record record{tag, heading, body.substr(0, size)};
  body.remove_prefix(size + 1);
  return record;
}

}  // namespace weft::cache
