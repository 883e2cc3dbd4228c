// weft cache: looks inside the disk cache, tidies it, and moves it between machines.
#include <weft/cache.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <iterator>
#include <limits>
#include <set>
#include <utility>

#include "runtime/base/build_id.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/parse.h"
#include "runtime/base/wording.h"
#include "runtime/cache/nearest.h"
#include "runtime/cache/pack.h"
#include "runtime/cache/records.h"
#include "tools/cache_contents.h"
#include "tools/cache_miss.h"
#include "tools/json.h"
#include "tools/subcommands.h"

namespace weft::tools {
namespace {

using cache::Kind;

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr std::string_view kKindChoices = "program, kernel, cubin, tuning or sizes";

// Stored text may come from someone else's pack, and must not drive the terminal.
std::string printable(std::string_view text) {
  std::string out;
  for (const unsigned char byte : text) {
    const bool plain = (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t';
    out += plain ? std::string(1, static_cast<char>(byte)) : format_text("\\x{:02x}", byte);
  }
  return out;
}

std::string time_text(std::int64_t time) {
  const std::time_t seconds = time / kSecond;
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T", localtime_r(&seconds, &parts));
  return text.data();
}

std::string entries_text(std::size_t count) {
  return format_text("{} {}", count, count == 1 ? "entry" : "entries");
}

std::optional<Kind> kind_option(const Arguments& arguments) {
  if (!arguments.has("--kind")) return std::nullopt;
  if (const auto kind = cache::kind_named(arguments.get("--kind"))) return kind;
  throw UsageError(
      format_text("--kind: expected {}, but got {:?}", kKindChoices, arguments.get("--kind")));
}

std::string summary_of(const CachedFile& cached) {
  if (!cached.entry) return "unusable: " + cached.damage;
  const cache::Entry& entry = *cached.entry;
  const auto field = [&](std::string_view name) { return value_of(entry.key.fields, name); };
  const auto lines = [](std::string_view text) { return std::ranges::count(text, '\n'); };
  const std::vector<std::string> ops = ops_in(entry);
  const std::string of_ops = ops.empty() ? "" : format_text(" ({})", some_of(ops));
  switch (entry.key.kind) {
    case Kind::Program:
      return format_text("{}: {}, {}{}", field("target"), counted(lines(field("inputs")), "input"),
                         counted(lines(value_of(entry.texts, "launches")), "step"), of_ops);
    case Kind::Kernel:
      return format_text("{}: {}{}", field("target"), short_kernel_name(entry), of_ops);
    case Kind::Cubin:
      return format_text("{}: {}", field("target"), counted(lines(field("kernels")) - 1, "kernel"));
    case Kind::Sizes: return "which sizes of a jitted function vary";
    case Kind::Tuning: break;
  }
  return format_text("{}: {}", field("problem"), value_of(entry.texts, "algorithm"));
}

std::string title_of(const CachedFile& cached) {
  std::string summary = printable(summary_of(cached));
  std::ranges::replace(summary, '\n', ' ');
  return format_text("{:.12}  {:7}  {:>9}  {}  {}", cached.key(), name_of(*cached.file.kind),
                     in_units(cached.file.bytes), time_text(cached.file.used), summary);
}

Json json_of(const CachedFile& cached) {
  return {{"key", cached.key()},        {"kind", name_of(*cached.file.kind)},
          {"bytes", cached.file.bytes}, {"last_used", cached.file.used / kSecond},
          {"damaged", !cached.entry},   {"summary", summary_of(cached)}};
}

Json json_of(const cache::Fields& fields) {
  Json object = Json::object();
  for (const cache::Field& field : fields) object[field.name] = field.value;
  return object;
}

Json full_json_of(const CachedFile& cached) {
  Json json = json_of(cached);
  json["fields"] = json_of(cached.entry->key.fields);
  json["contents"] = json_of(cached.entry->texts);
  return json;
}

// Short values first, and then each of the long ones under its name.
void print_fields(const cache::Fields& fields) {
  for (const bool blocks : {false, true}) {
    for (const auto& [name, value] : fields) {
      if (value.empty() || (value.find('\n') != std::string::npos) != blocks) continue;
      print_text(blocks ? format_text("\n-- {} --\n{}", name, printable(value))
                        : format_text("{:21}{}\n", name + ':', printable(value)));
    }
  }
}

ExitCode list(const Arguments& arguments) {
  Json entries = Json::array();
  for_each_entry(kind_option(arguments), [&](const CachedFile& cached) {
    arguments.has("--json") ? entries.push_back(json_of(cached))
                            : print_line("{}", title_of(cached));
  });
  if (arguments.has("--json")) print_json({{"entries", entries}});
  return ExitCode::Success;
}

ExitCode show(const Arguments& arguments) {
  const CachedFile cached = find_entry(arguments.get("KEY"));
  const std::vector<CachedFile> kernels = kernels_of(*cached.entry);
  if (arguments.has("--json")) {
    Json json = full_json_of(cached);
    json["kernels"] = Json::array();
    for (const CachedFile& kernel : kernels) json["kernels"].push_back(full_json_of(kernel));
    print_json(json);
    return ExitCode::Success;
  }
  print_line("{}\n", title_of(cached));
  cache::Fields fields = cached.entry->key.fields;
  fields.insert(fields.end(), cached.entry->texts.begin(), cached.entry->texts.end());
  print_fields(fields);
  for (const CachedFile& kernel : kernels) {
    print_line("\n== {}", title_of(kernel));
    print_fields(kernel.entry->texts);
  }
  return ExitCode::Success;
}

ExitCode stats(const Arguments& arguments) {
  struct Total {
    std::size_t entries = 0;
    std::int64_t bytes = 0;
  };
  Total all;
  std::array<Total, cache::kKindNames.size()> totals;
  with_cache_folder([&](const cache::Folder& folder) {
    for (const cache::File& file : folder.files()) {
      all.bytes += file.bytes;
      if (!file.kind) continue;
      Total& total = totals.at(static_cast<std::size_t>(*file.kind));
      ++all.entries;
      ++total.entries;
      total.bytes += file.bytes;
    }
  });
  if (arguments.has("--json")) {
    Json json = {
        {"directory", cache_directory()}, {"enabled", cache_enabled()}, {"build", build_id()},
        {"max_bytes", cache_max_bytes()}, {"bytes", all.bytes},         {"entries", all.entries}};
    for (std::size_t i = 0; i < totals.size(); ++i) {
      json["kinds"][cache::kKindNames[i]] = {{"entries", totals[i].entries},
                                             {"bytes", totals[i].bytes}};
    }
    print_json(json);
    return ExitCode::Success;
  }
  print_line("folder   {:?}{}", cache_directory(), cache_enabled() ? "" : " (off: WEFT_CACHE=0)");
  print_line("build    {}", build_id());
  print_line("size     {} of {}, in {}", in_units(all.bytes), in_units(cache_max_bytes()),
             entries_text(all.entries));
  for (std::size_t i = 0; i < totals.size(); ++i) {
    print_line("{:9}{} in {}", cache::kKindNames[i], in_units(totals[i].bytes),
               entries_text(totals[i].entries));
  }
  return ExitCode::Success;
}

ExitCode verify(const Arguments& arguments) {
  std::size_t checked = 0;
  Json damaged = Json::array();
  for_each_entry(std::nullopt, [&](const CachedFile& cached) {
    ++checked;
    if (cached.entry) return;
    damaged.push_back(json_of(cached));
    if (!arguments.has("--json")) print_line("{}", title_of(cached));
  });
  if (arguments.has("--json")) {
    print_json({{"checked", checked}, {"damaged", damaged}});
  } else {
    print_line("Checked {}: {} damaged.{}", entries_text(checked), damaged.size(),
               damaged.empty() ? "" : " `weft cache prune` removes those.");
  }
  return damaged.empty() ? ExitCode::Success : ExitCode::Failure;
}

ExitCode report_removal(const Arguments& arguments, const std::vector<cache::File>& removed) {
  std::int64_t bytes = 0;
  for (const cache::File& file : removed) bytes += file.bytes;
  arguments.has("--json")
      ? print_json({{"removed", removed.size()}, {"bytes", bytes}})
      : print_line("Removed {}, {}.", entries_text(removed.size()), in_units(bytes));
  return ExitCode::Success;
}

std::int64_t max_bytes_option(const Arguments& arguments) {
  if (!arguments.has("--max-bytes")) return cache_max_bytes();
  try {
    return parse_byte_count("--max-bytes", arguments.get("--max-bytes"));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

// The time of the earliest use that spares an entry.
double earliest_use_option(const Arguments& arguments) {
  if (!arguments.has("--older-than")) return -std::numeric_limits<double>::infinity();
  const std::string text = arguments.get("--older-than");
  const double days = parse_number<double>(text).value_or(-1);
  if (!(days >= 0)) {
    throw UsageError(format_text("--older-than: expected a number of days, but got {:?}", text));
  }
  return static_cast<double>(cache::now()) - days * 24 * 60 * 60 * kSecond;
}

ExitCode prune(const Arguments& arguments) {
  const std::int64_t max_bytes = max_bytes_option(arguments);
  const double earliest = earliest_use_option(arguments);
  std::vector<cache::File> removed;
  for_each_entry(std::nullopt, [&](const CachedFile& cached) {
    if (!cached.entry || static_cast<double>(cached.file.used) < earliest) {
      removed.push_back(cached.file);
    }
  });
  with_cache_folder([&](const cache::Folder& folder) {
    for (const cache::File& file : removed) folder.remove(file.name);
    std::ranges::copy(folder.trim(max_bytes), std::back_inserter(removed));
  });
  return report_removal(arguments, removed);
}

ExitCode clear(const Arguments& arguments) {
  const std::optional<Kind> kind = kind_option(arguments);
  std::vector<cache::File> removed;
  with_cache_folder([&](const cache::Folder& folder) {
    for (const cache::File& file : folder.files()) {
      if (!kind || file.kind == kind) folder.remove(removed.emplace_back(file).name);
    }
  });
  return report_removal(arguments, removed);
}

void print_differences(const Miss& miss) {
  if (!miss.removed_ops.empty() || !miss.added_ops.empty()) print_line("  ops");
  if (!miss.removed_ops.empty()) print_line("    removed {}", printable(some_of(miss.removed_ops)));
  if (!miss.added_ops.empty()) print_line("    added {}", printable(some_of(miss.added_ops)));
  for (const auto& [field, line, before, after] : miss.differences) {
    print_line("  {}{}\n    was {}\n    now {}", field,
               line == 0 ? "" : format_text(", line {}", line), printable(before),
               printable(after));
  }
}

ExitCode why(const Arguments& arguments) {
  const std::optional<CachedFile> miss = arguments.has("--key")
                                             ? find_entry(arguments.get("--key"))
                                             : newest_entry(kind_option(arguments));
  if (!miss) fail("the cache has no record of a miss");
  const std::string& replaced = miss->entry->replaced;
  const auto nearest = replaced.empty() ? nearest_entry(*miss->entry) : std::nullopt;
  const Miss found = nearest ? explain_miss(*nearest->entry, *miss->entry) : Miss();

  if (arguments.has("--json")) {
    Json json = {{"miss", json_of(*miss)},
                 {"replaced", replaced.empty() ? Json() : Json(replaced)},
                 {"nearest", nearest ? json_of(*nearest) : Json()},
                 {"removed_ops", found.removed_ops},
                 {"added_ops", found.added_ops},
                 {"differences", Json::array()}};
    for (const auto& [field, line, before, after] : found.differences) {
      json["differences"].push_back(
          {{"field", field}, {"line", line}, {"before", before}, {"after", after}});
    }
    print_json(json);
    return ExitCode::Success;
  }
  print_line("miss     {}", title_of(*miss));
  if (nearest) {
    print_line("nearest  {}\nThey differ in:", title_of(*nearest));
    print_differences(found);
  } else if (!replaced.empty()) {
    print_line("No entry with this key could be used: {}.", printable(replaced));
  } else {
    print_line("The cache held no other {}.", name_of(*miss->file.kind));
  }
  return ExitCode::Success;
}

ExitCode pack(const Arguments& arguments) {
  std::vector<cache::Entry> entries;
  for_each_entry(std::nullopt, [&](CachedFile& cached) {
    if (cached.entry) entries.push_back(*std::move(cached.entry));
  });
  if (entries.empty()) fail("the cache in {:?} has nothing to pack", cache_directory());
  const std::string bytes = make_pack(entries);
  naming_errors("pack", arguments.get("FILE"), [&] { write_file(arguments.get("FILE"), bytes); });
  arguments.has("--json")
      ? print_json({{"entries", entries.size()}, {"bytes", bytes.size()}})
      : print_line("Packed {}, {}.", entries_text(entries.size()), in_units(bytes.size()));
  return ExitCode::Success;
}

std::vector<cache::Entry> read_pack(const std::string& path) {
  const InputFile file(path);
  const std::string start = file.read_start(cache::kPackMagic.size());
  if (start != cache::kPackMagic) refuse_failed_download(file.read_start(kTellingBytes), "a pack");
  if (start != cache::kPackMagic) return cache::parse_pack(start);  // Refuses it unread.
  if (std::cmp_greater(file.size(), cache_max_bytes())) {
    fail("it is larger than the cache may be, {}: raise WEFT_CACHE_MAX_BYTES",
         in_units(cache_max_bytes()));
  }
  return cache::parse_pack(file.read_all());
}

ExitCode unpack(const Arguments& arguments) {
  const std::string path = arguments.get("FILE");
  const auto entries = naming_errors("unpack", path, [&] { return read_pack(path); });
  std::set<std::string> missing;
  naming_errors("the cache folder", cache_directory(), [&] {
    const cache::Folder folder(cache_directory());
    for (const cache::Entry& entry : entries) {
      folder.write(entry, cache_max_bytes());
      missing.insert(file_name(entry.key));
    }
    for (const cache::File& file : folder.files()) missing.erase(file.name);
  });
  if (!missing.empty()) {
    fail("{} of the pack's {} did not fit: raise WEFT_CACHE_MAX_BYTES", missing.size(),
         entries_text(entries.size()));
  }
  arguments.has("--json") ? print_json({{"entries", entries.size()}})
                          : print_line("Unpacked {}.", entries_text(entries.size()));
  return ExitCode::Success;
}

}  // namespace

Command cache_command() {
  const Parameter kind{"--kind KIND", format_text("Only this kind: {}", kKindChoices)};
  const Parameter json = json_flag();
  return {
      .name = "cache",
      .summary = "Look inside the disk cache (WEFT_CACHE_DIR), tidy it or move it",
      .subcommands = {
          {"list", "List the entries, the most recently used last", {kind, json}, list},
          {"show",
           "Print an entry's key, IR and generated source",
           {{"KEY", "A key from `list`, or the start of one"}, json},
           show},
          {"stats", "Say where the cache is and how full", {json}, stats},
          {"verify", "Check every entry; fail if any is damaged", {json}, verify},
          {"prune",
           "Remove damaged entries, and the least recently used ones over the cap",
           {{"--max-bytes SIZE", "A cap for this once, such as 200M"},
            {"--older-than DAYS", "Also remove what has not been used for this long"},
            json},
           prune},
          {"clear", "Remove every entry, and no other file", {kind, json}, clear},
          {"why",
           "Say how the latest miss differs from its nearest entry",
           {kind, {"--key KEY", "Explain the miss that made this entry instead"}, json},
           why},
          {"pack", "Write every entry into one file", {{"FILE", "The pack to write"}, json}, pack},
          {"unpack",
           "Add a pack's entries. They are executable code: trust it as you would a program",
           {{"FILE", "The pack to read"}, json},
           unpack}}};
}

}  // namespace weft::tools
