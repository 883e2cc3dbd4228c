#include "kernels/tuned_choice.h"

#include <optional>

#include "runtime/base/progress.h"
#include "runtime/cache/slot.h"

namespace weft::kernels {
namespace {

constexpr const char* kNoAlgorithm = "none";

}  // namespace

std::shared_ptr<const LibraryCall> recall_or_choose(
    const std::string& problem, const cache::Fields& environment,
    const std::function<std::shared_ptr<const LibraryCall>(const std::string& token)>& recall,
    const std::function<Choice()>& choose) {
  cache::Slot slot(cache::Kind::Tuning, {{"problem", problem}}, environment);
  if (const std::optional<cache::Entry> entry = slot.find()) {
    if (value_of(entry->texts, "algorithm") == kNoAlgorithm) return nullptr;
    if (auto call = recall(entry->data)) return call;
    slot.reject("its algorithm is no longer offered");
  }
  Progress::report("choosing algorithms");
  const Choice choice = choose();
  if (choice.lasting) {
    slot.store(choice.token, {{"algorithm", choice.call ? choice.call->name() : kNoAlgorithm}});
  }
  return choice.call;
}

}  // namespace weft::kernels
