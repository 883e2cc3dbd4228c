#include "frontend/nn/state_dicts.h"

#include <weft/from_host.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/wording.h"

namespace weft::detail {
namespace {

std::string list_line(std::string_view title, const std::vector<std::string>& names) {
  return names.empty() ? "" : format_text("\n  {}: {}", title, some_of(names));
}

// What to put in place of the start of the state's names.
struct Renaming {
  std::string from;
  std::string to;

  auto operator<=>(const Renaming&) const = default;
};

// The shortest that turns `given` into `wanted`, where the two end in the same components.
Renaming renaming_between(const std::string& given, const std::string& wanted) {
  const std::string from = '.' + given;
  const std::string to = '.' + wanted;
  const auto differing = std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first;
  const std::size_t dot = from.find('.', from.rend() - differing);
  if (dot == std::string::npos) return {given, wanted};
  return {given.substr(0, dot), wanted.substr(0, wanted.size() - (given.size() - dot))};
}

// A line about the renaming that pairs the most names, if that is most of those on either side.
std::string prefix_line(const std::vector<std::string>& missing,
                        const std::vector<std::string>& unexpected) {
  // A few missing names are sampled. Each proposes the shortest renaming of an unexpected name.
  constexpr std::size_t kSamples = 16;
  std::map<Renaming, std::size_t> paired;
  for (std::size_t i = 0; i < missing.size() && !unexpected.empty();
       i += missing.size() / kSamples + 1) {
    Renaming best = renaming_between(unexpected.front(), missing[i]);
    for (const std::string& name : unexpected) {
      Renaming other = renaming_between(name, missing[i]);
      if (std::pair(other.to.size(), other.from.size()) <
          std::pair(best.to.size(), best.from.size())) {
        best = std::move(other);
      }
    }
    paired[best] = std::ranges::count_if(unexpected, [&](const std::string& name) {
      return name.starts_with(best.from) &&
             std::ranges::binary_search(missing, best.to + name.substr(best.from.size()));
    });
  }
  if (paired.empty()) return "";
  const auto& [renaming, count] =
      *std::ranges::max_element(paired, {}, [](const auto& entry) { return entry.second; });
  const auto& [from, to] = renaming;
  if (2 * count <= std::min(missing.size(), unexpected.size())) return "";
  if (count == 1 && !from.empty() && !to.empty()) return "";  // Any two names can be paired so.
  const std::string change = to.empty() ? format_text("without the prefix '{}'", from)
                             : from.empty()
                                 ? format_text("with the prefix '{}'", to)
                                 : format_text("with the prefix '{}' for '{}'", to, from);
  return format_text("\n  {} of the state's names would fit {}", count, change);
}

// Whether a write to all of `written` is known to set all of `tensor`. Two different views of one
// tensor are aliases too, but may have no element in common.
bool covers(const Tensor& written, const Tensor& tensor) {
  const TensorImpl& outer = impl_of(written, "load_state_dict");
  const TensorImpl& inner = impl_of(tensor, "load_state_dict");
  return outer.cell == inner.cell && (!outer.view || outer.view == inner.view);
}

}  // namespace

Tensor real_entry(double value) { return tensor(value, {.dtype = DType::Float64}); }

std::string Misfits::text() const {
  return misshapen_text() + list_line("missing", missing) + list_line("unexpected", unexpected) +
         prefix_line(missing, unexpected);
}

std::string Misfits::misshapen_text() const {
  constexpr std::size_t kShown = 8;
  std::string lines;
  for (const std::string& line : std::span(misshapen).first(std::min(misshapen.size(), kShown))) {
    lines += "\n  " + line;
  }
  if (misshapen.size() > kShown) {
    lines += format_text("\n  and {} more of another shape", misshapen.size() - kShown);
  }
  return lines;
}

Misfits compare_entries(const StateDict& state, const StateDict& expected) {
  Misfits misfits;
  for (const auto& [name, given] : state) {
    const auto wanted = expected.find(name);
    if (wanted == expected.end()) {
      misfits.unexpected.push_back(name);
    } else if (!given.defined() || given.shape() != wanted->second.shape()) {
      misfits.misshapen.push_back(format_text(
          "{} is {}, but should be {}", name,
          given.defined() ? to_string(given.shape()) : "undefined", wanted->second.shape()));
    }
  }
  for (const auto& [name, wanted] : expected) {
    if (!state.contains(name)) misfits.missing.push_back(name);
  }
  return misfits;
}

nn::IncompatibleKeys pair_with_module(std::string_view owner, const StateDict& state,
                                      const StateDict& own, bool strict) {
  Misfits misfits = compare_entries(state, own);
  // Many published checkpoints are older than this counter, and PyTorch loads them too.
  std::erase_if(misfits.missing, [](const std::string& name) {
    return ('.' + name).ends_with(".num_batches_tracked");
  });
  // A tied tensor needs only one of its names.
  std::erase_if(misfits.missing, [&](const std::string& name) {
    return std::ranges::any_of(own, [&, &tensor = own.at(name)](const auto& entry) {
      return covers(entry.second, tensor) && state.contains(entry.first);
    });
  });
  const std::string problems = strict ? misfits.text() : misfits.misshapen_text();
  if (!problems.empty()) fail("{}: the state does not fit the module{}", owner, problems);

  // A wrong prefix would otherwise leave a model untrained, with no sign of it.
  if (!state.empty() && !own.empty() && misfits.unexpected.size() == state.size()) {
    log_warning(format_text("{}: no name in the state is the module's, so nothing was loaded{}",
                            owner, misfits.text()));
  }
  return {std::move(misfits.missing), std::move(misfits.unexpected)};
}

void check_entries(std::string_view owner, const StateDict& state, const StateDict& expected) {
  const std::string problems = compare_entries(state, expected).text();
  if (!problems.empty()) fail("{}: the state does not fit{}", owner, problems);
}

void check_count(std::string_view owner, const StateDict& state, const std::string& name) {
  // Leaves room to go on counting.
  constexpr double kMaxCount = 0x1p62;
  for (const double count : state.at(name).to_vector<double>()) {
    if (!(count >= 0 && count <= kMaxCount) || count != std::floor(count)) {
      fail("{}: the state's {} must be a count, but is {}", owner, name, count);
    }
  }
}

StateDict entries_under(const StateDict& whole, const std::string& prefix) {
  StateDict part;
  for (auto entry = whole.lower_bound(prefix);
       entry != whole.end() && entry->first.starts_with(prefix); ++entry) {
    part.emplace(entry->first.substr(prefix.size()), entry->second);
  }
  return part;
}

}  // namespace weft::detail
