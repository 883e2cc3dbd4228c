// Working something out once for all the sizes that a call may have.
//
// A call's slots are the sizes in its attributes, and then the dimensions of its operands. Each
// positive one becomes a symbol of its own, also if it is 1 or equals another. So the outcome
// depends only on the guards that the call passes, and not on which call came first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tracer/ir/op.h"
#include "tracer/ir/recent_cache.h"
#include "tracer/ir/sizes/generalize.h"

namespace weft::ir {

std::vector<std::int64_t> slots_of(std::span<const std::int64_t> attribute_sizes,
                                   std::span<const TensorType> inputs);

// A call with symbols for its sizes.
struct GeneralCall {
  const Symbols& symbols;
  std::vector<Type> inputs;
  Attributes attributes;
};

// As generalize(), with Deferred heuristics.
Generalized generalize_call(const Op& op, std::span<const TensorType> inputs,
                            const Attributes& attributes,
                            const std::function<void(const GeneralCall&)>& build);

// For each key, a T for each class of slots that has been met lately. Thread-safe.
template <typename T>
class TemplateCache {
 public:
  struct Template {
    SizeMatcher matcher;
    T item;
  };
  struct Found {
    std::shared_ptr<const T> item;
    SizeMatcher::Match match;
  };

  explicit TemplateCache(std::size_t max_bytes) : families_(*new RecentCache<Family>(max_bytes)) {}

  std::optional<Found> find(Hash key, std::span<const std::int64_t> slots) const {
    if (const auto family = families_.find(key)) {
      for (const auto& known : family->templates) {
        if (std::optional<Found> found = match(known, slots)) return found;
      }
    }
    return std::nullopt;
  }

  // Whether this is the first time that the key has been met lately.
  bool meet(Hash key) const {
    if (families_.find(key)) return false;
    families_.put(key, std::make_shared<const Family>());
    return true;
  }

  // `make` gives a Template that serves `slots`.
  template <typename Make>
  Found find_or_make(Hash key, std::span<const std::int64_t> slots, const Make& make) const {
    if (std::optional<Found> found = find(key, slots)) return *std::move(found);
    const std::shared_ptr<const Template> made(new Template(make()));
    Family family{{made}};
    if (const auto old = families_.find(key)) {
      const std::size_t kept = std::min(old->templates.size(), kMaxClasses - 1);
      family.templates.insert(family.templates.end(), old->templates.begin(),
                              old->templates.begin() + static_cast<std::ptrdiff_t>(kept));
    }
    families_.put(key, std::make_shared<const Family>(std::move(family)));
    return match(made, slots).value();
  }

 private:
  // Enough for a sort, which has a class for each power of two. An op that pins its sizes has no
  // end of classes, and a miss then tries each of these.
  static constexpr std::size_t kMaxClasses = 32;

  struct Family {
    std::vector<std::shared_ptr<const Template>> templates;  // The latest first.

    std::size_t bytes() const {
      std::size_t total = 0;
      for (const auto& known : templates) {
        total += sizeof(Template) + known->item.bytes() +
                 known->matcher.formulas.steps.capacity() * 2 * sizeof(Formulas::Step);
      }
      return total;
    }
  };

  static std::optional<Found> match(const std::shared_ptr<const Template>& known,
                                    std::span<const std::int64_t> slots) {
    std::optional<SizeMatcher::Match> found = known->matcher.match(slots);
    if (!found) return std::nullopt;
    return Found{{known, &known->item}, *std::move(found)};
  }

  RecentCache<Family>& families_;
};

}  // namespace weft::ir
