// Checkpoints of training runs. Every later release must read them: docs/internals/formats.md has
// the format.
#include <weft/guards.h>
#include <weft/io.h>
#include <weft/random.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/io/safetensors.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/wording.h"

namespace weft::io {

struct StatefulAccess {
  static StateDict save(const Stateful& object) { return object.save_(); }
  static void load(const Stateful& object, const StateDict& state) { object.load_(state); }
  static bool may_fail_to_load(const Stateful& object) { return object.may_fail_to_load_; }

  static void check(const Stateful& object, const StateDict& state) {
    if (!object.load_) fail("it is const or a temporary, and cannot be loaded into");
    if (object.check_) return object.check_(state);
    detail::check_entries("load_state_dict", state, object.save_());
  }
};

namespace {

constexpr const char* kVersionKey = "weft.checkpoint";
constexpr std::string_view kVersion = "1";
constexpr const char* kGenerator = "generator";

// The only entry of `state`, which must have this dtype and rank.
const Tensor& lone_value(const StateDict& state, DType dtype, std::int64_t rank, const char* kind) {
  const auto value = state.find("");
  if (state.size() != 1 || value == state.end() || value->second.dtype() != dtype ||
      value->second.dim() != rank) {
    fail("the file does not have {} there", kind);
  }
  return value->second;
}

StateDict text_state(const std::string& text) {
  return {{"", from_host(text.data(), {text.size()}, DType::UInt8)}};
}

struct Generator {
  static StateDict state_dict() {
    const RngState state = get_rng_state();
    return {{"seed", tensor(static_cast<std::int64_t>(state.seed))},
            {"offset", tensor(static_cast<std::int64_t>(state.offset))}};
  }
  static void load_state_dict(const StateDict& state) {
    const auto word = [&](const char* name) {
      return static_cast<std::uint64_t>(state.at(name).item<std::int64_t>());
    };
    set_rng_state({.seed = word("seed"), .offset = word("offset")});
  }
};

void check_names(const TrainingState& state) {
  std::set<std::string_view> names;
  for (const auto& [name, object] : state) {
    if (name.empty() || name.find('.') != std::string::npos || name == kGenerator) {
      fail("a part cannot be named '{}': a name is not empty, has no dot, and is not '{}'", name,
           kGenerator);
    }
    if (!names.insert(name).second) fail("two parts are named '{}'", name);
  }
}

void check_version(const Metadata& metadata) {
  const auto entry = metadata.find(kVersionKey);
  if (entry == metadata.end()) {
    fail(
        "it is not a Weft checkpoint; for weights alone, use load_safetensors and load_state_dict");
  }
  if (entry->second != kVersion) {
    fail(
        "it has version {:?} of the checkpoint format, and this release of Weft reads only version "
        "{}; use a newer release",
        entry->second.substr(0, 32), kVersion);
  }
}

// The state of each of `parts`, once all are known to fit.
std::vector<StateDict> read_parts(const std::filesystem::path& path, const TrainingState& parts) {
  std::set<std::string> present;
  const auto wants = [&](const std::string& key) {
    const std::string& name = *present.insert(key.substr(0, key.find('.'))).first;
    return std::ranges::count(parts, name, &NamedStateful::name) > 0;
  };
  const StateDict all = read_safetensors(Source::file(path), Device::cpu(), {check_version, wants});

  std::vector<StateDict> states;
  std::string problems;
  for (const auto& [name, object] : parts) {
    StateDict& state = states.emplace_back(detail::entries_under(all, name + '.'));
    if (all.contains(name)) state[""] = all.at(name);
    try {
      StatefulAccess::check(object, state);
    } catch (const Error& error) {
      const std::string others = some_of(std::vector(present.begin(), present.end()));
      problems += state.empty()
                      ? format_text("\n'{}' is not in the file, which has {}", name, others)
                      : format_text("\n'{}': {}", name, error.what());
    }
  }
  if (!problems.empty()) fail("it does not fit, and nothing was changed{}", problems);
  return states;
}

// Parts that might still refuse their state go first, and get their old one back if any does.
void load_parts(const TrainingState& parts, const std::vector<StateDict>& states) {
  std::vector<std::pair<const Stateful*, StateDict>> undo;
  try {
    for (const bool risky : {true, false}) {
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const Stateful& object = parts[i].object;
        if (StatefulAccess::may_fail_to_load(object) != risky) continue;
        if (risky) {
          StateDict old = StatefulAccess::save(object);
          for (auto& [name, value] : old) value = value.detach().clone();
          undo.emplace_back(&object, std::move(old));
        }
        StatefulAccess::load(object, states[i]);
      }
    }
  } catch (...) {
    for (const auto& [object, old] : undo) StatefulAccess::load(*object, old);
    throw;
  }
}

}  // namespace

Stateful::Stateful(const std::string& text) : save_([text] { return text_state(text); }) {}

Stateful::Stateful(std::string& text)
    : save_([&text] { return text_state(text); }),
      check_([](const StateDict& state) { lone_value(state, DType::UInt8, 1, "a string"); }),
      load_([&text](const StateDict& state) {
        const std::vector<std::uint8_t> bytes = state.at("").to_vector<std::uint8_t>();
        text.assign(bytes.begin(), bytes.end());
      }) {}

Stateful::Stateful(const Tensor& tensor)
    : save_([tensor] { return StateDict{{"", tensor}}; }),
      check_([tensor](const StateDict& state) {
        if (state.size() != 1 || !state.contains("") || state.at("").shape() != tensor.shape()) {
          fail("the file does not have a tensor of the shape {} there", tensor.shape());
        }
        const NoGradGuard no_grad;
        detail::check_writable(tensor, "copy_");
      }),
      load_([tensor](const StateDict& state) {
        const NoGradGuard no_grad;
        tensor.copy_(state.at(""));
      }) {}

std::function<void(const StateDict&)> Stateful::number_check(DType dtype, int digits,
                                                             bool is_signed) {
  return [=](const StateDict& state) {
    const bool is_real = is_floating_point(dtype);
    const Tensor& stored = lone_value(state, dtype, 0, is_real ? "a real number" : "an integer");
    // A 64-bit type takes any bits.
    if (is_real || digits >= 63) return;
    const auto value = stored.item<std::int64_t>();
    const std::int64_t limit = std::int64_t{1} << digits;
    if (value >= limit || value < (is_signed ? -limit : 0)) {
      fail("the file has {}, which the variable's type cannot hold", value);
    }
  };
}

void save_checkpoint(const std::filesystem::path& path, const TrainingState& state,
                     const SaveOptions& options) {
  naming_errors("save_checkpoint", path, [&] {
    check_names(state);
    Metadata metadata = options.metadata;
    if (!metadata.emplace(kVersionKey, kVersion).second && metadata.at(kVersionKey) != kVersion) {
      fail("the metadata '{}' is the format's version, and cannot be set", kVersionKey);
    }
    StateDict all;
    const auto add = [&](const std::string& name, const StateDict& part) {
      for (const auto& [key, value] : part) all[key.empty() ? name : name + '.' + key] = value;
    };
    for (const auto& [name, object] : state) add(name, StatefulAccess::save(object));
    add(kGenerator, Generator::state_dict());
    write_safetensors(path, all, metadata);
  });
}

void load_checkpoint(const std::filesystem::path& path, const TrainingState& state,
                     const LoadCheckpointOptions& options) {
  naming_errors("load_checkpoint", path, [&] {
    check_names(state);
    TrainingState parts = state;
    Generator generator;
    if (options.restore_generator) parts.push_back({kGenerator, generator});
    load_parts(parts, read_parts(path, parts));
  });
}

}  // namespace weft::io
