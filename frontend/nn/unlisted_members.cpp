#include "frontend/nn/unlisted_members.h"

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <set>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "frontend/nn/part_registry.h"
#include "runtime/base/check.h"

namespace weft::nn {
namespace {

using Range = std::pair<std::uintptr_t, std::uintptr_t>;

// What one module's visit_members() shows.
class Listing final : MemberVisitor {
 public:
  explicit Listing(const Module& module) { module.visit_members(*this); }

  std::vector<Tensor> tensors;
  std::vector<const Module*> children;
  std::vector<Range> accounted_for;

  // The name of the member that starts last within the range, or nothing.
  std::string last_name_in(const Range& range) const {
    const auto after = names_.lower_bound({range.second, ""});
    if (after == names_.begin() || std::prev(after)->first < range.first) return "";
    return std::prev(after)->second;
  }

 private:
  void add(std::string_view name, const Tensor& tensor) {
    if (tensor.defined()) tensors.push_back(tensor);
    names_.emplace(address_of(&tensor), name);
  }
  void visit(std::string_view name, const Parameter& parameter) override { add(name, parameter); }
  void visit(std::string_view name, const Buffer& buffer) override { add(name, buffer); }
  void visit(std::string_view name, const Module& child) override {
    children.push_back(&child);
    names_.emplace(address_of(&child), name);
  }
  void account_for(const void* member, std::size_t bytes) override {
    accounted_for.emplace_back(address_of(member), address_of(member) + bytes);
  }

  std::set<std::pair<std::uintptr_t, std::string>> names_;
};

void add_tensors_under(const Module& module, std::vector<Tensor>& tensors) {
  const Listing listing(module);
  tensors.insert(tensors.end(), listing.tensors.begin(), listing.tensors.end());
  for (const Module* child : listing.children) add_tensors_under(*child, tensors);
}

// The word may be padding, or a member that another thread is writing. Neither is harmed.
[[gnu::no_sanitize("address", "thread")]] std::uintptr_t word_at(const std::byte* address) {
  using Word [[gnu::may_alias]] = std::uintptr_t;
  return *reinterpret_cast<const volatile Word*>(address);
}

// The first element, if these words are those of a std::vector of parts: the address of one, the
// end of a whole row of them, and the end of room for a whole number more. Uninitialised bytes may
// hold a stale copy of some other vector's words, but then its elements are older than `owner`.
std::optional<Part> front_of_vector(const std::byte* words, const Part& owner) {
  constexpr std::uintptr_t kMaxBytes = std::uintptr_t{1} << 30;
  const std::uintptr_t begin = word_at(words);
  const std::uintptr_t end = word_at(words + sizeof(void*));
  const std::uintptr_t limit = word_at(words + 2 * sizeof(void*));
  if (begin >= end || end > limit || limit - begin > kMaxBytes) return std::nullopt;
  const std::optional<Part> front = part_at(begin);
  if (!front || front->serial <= owner.serial) return std::nullopt;
  const std::uintptr_t size = front->end - front->begin;
  if ((end - begin) % size != 0 || (limit - begin) % size != 0) return std::nullopt;
  const std::optional<Part> back = part_at(end - size);
  return back && back->end == end ? front : std::nullopt;
}

std::string type_of(const Module& module) { return boost::core::demangle(typeid(module).name()); }

std::string description_of(const Part& part) {
  if (part.module != nullptr) return type_of(*part.module);
  return format_text("Parameter or Buffer, {}{}", part.tensor->dtype(), part.tensor->shape());
}

class Checker {
 public:
  explicit Checker(const NamedModules<const Module>& modules) {
    for (const auto& [name, module] : modules) listed_modules_.insert(module);
    add_tensors_under(*modules.front().second, listed_tensors_);
  }

  // Returns false if the module has an unlisted tensor that is undefined, and may yet be assigned.
  bool check(const std::string& name, const Module& module) const {
    const Listing listing(module);
    const Part whole = part_at(address_of(&module)).value();
    const auto* start = static_cast<const std::byte*>(dynamic_cast<const void*>(&module));
    const auto refuse = [&](std::uintptr_t member, const std::string& what) {
      const std::string before = listing.last_name_in({address_of(start), member});
      fail(
          "the module {}{} has a member that is not in its WEFT_MEMBERS: {}{}. It would never be "
          "trained, saved or moved, and eval() would not reach it. List it there, or as "
          "nn::left_out(member) if that is on purpose. A module that extends another needs "
          "WEFT_MEMBERS_WITH_BASE",
          type_of(module), name.empty() ? "" : format_text(" at '{}'", name), what,
          before.empty() ? "" : format_text(", declared after '{}'", before));
    };

    bool is_final = true;
    std::vector<Range> known = listing.accounted_for;
    const auto is_unknown = [&](std::uintptr_t begin, std::uintptr_t end) {
      return std::ranges::none_of(
          known, [&](const Range& range) { return range.first < end && begin < range.second; });
    };
    for (const Part& part : parts_between(address_of(start), whole.end)) {
      const bool is_base = part.module != nullptr && part.end == whole.end;
      if (is_base || !is_unknown(part.begin, part.begin + 1)) continue;
      if (is_lost(part)) refuse(part.begin, "a " + description_of(part));
      if (part.tensor != nullptr && !part.tensor->defined()) is_final = false;
      known.emplace_back(
          part.module != nullptr ? address_of(dynamic_cast<const void*>(part.module)) : part.begin,
          part.end);
    }
    constexpr std::size_t kVectorBytes = sizeof(std::vector<Parameter>);
    for (const std::byte* at = start; address_of(at) + kVectorBytes <= whole.end;
         at += alignof(void*)) {
      if (!is_unknown(address_of(at), address_of(at) + kVectorBytes)) continue;
      if (const auto front = front_of_vector(at, whole); front && is_lost(*front)) {
        refuse(address_of(at), "a std::vector of " + description_of(*front));
      }
    }
    return is_final;
  }

 private:
  bool is_listed(const Tensor& tensor) const {
    return std::ranges::any_of(listed_tensors_,
                               [&](const Tensor& listed) { return listed.is_same(tensor); });
  }

  // Nothing is lost of a part whose tensors are all listed under other names, as tied ones are.
  bool is_lost(const Part& part) const {
    if (part.tensor != nullptr) return part.tensor->defined() && !is_listed(*part.tensor);
    if (listed_modules_.contains(part.module)) return false;
    std::vector<Tensor> tensors;
    add_tensors_under(*part.module, tensors);
    return tensors.empty() ||
           !std::ranges::all_of(tensors, [&](const Tensor& tensor) { return is_listed(tensor); });
  }

  std::set<const Module*> listed_modules_;
  std::vector<Tensor> listed_tensors_;
};

}  // namespace

void check_members_are_listed(const NamedModules<const Module>& modules) {
  const Module& root = *modules.front().second;
  if (is_marked_as_checked(root)) return;
  const Checker checker(modules);
  bool is_final = true;
  for (const auto& [name, module] : modules) is_final = checker.check(name, *module) && is_final;
  if (is_final) mark_as_checked(root);
}

}  // namespace weft::nn
