#include "tracer/recording/general_programs.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <utility>

namespace weft::trace {

std::shared_ptr<const GeneralPrograms::List> GeneralPrograms::list() const {
  const std::scoped_lock lock(mutex_);
  return list_;
}

// The oldest first, so that a size keeps the program, and so the bits, that it has had.
CompiledRef GeneralPrograms::find(std::span<const std::int64_t> slots,
                                  GeneralProgram::Fit worst) const {
  using enum GeneralProgram::Fit;
  const std::shared_ptr<const List> programs = list();
  for (const GeneralProgram::Fit fit : {Suited, SuitedButForOnes, Valid}) {
    if (fit > worst) break;
    for (const auto& program : *programs) {
      if (CompiledRef found = program->fit(slots) == fit ? program->at(slots) : nullptr)
        return found;
    }
  }
  return nullptr;
}

std::size_t GeneralPrograms::count_with(const ir::SlotGroups& groups) const {
  return std::ranges::count(*list(), groups, &GeneralProgram::groups);
}

void GeneralPrograms::add(GeneralProgram program) {
  std::shared_ptr<const List> replaced;
  const std::scoped_lock lock(mutex_);
  List longer(list_->begin() + (list_->size() < capacity_ ? 0 : 1), list_->end());
  longer.push_back(std::make_shared<const GeneralProgram>(std::move(program)));
  replaced = std::exchange(list_, std::make_shared<const List>(std::move(longer)));
}

std::vector<CompiledRef> GeneralPrograms::all() const {
  const std::shared_ptr<const List> programs = list();
  std::vector<CompiledRef> firsts;
  for (const auto& program : std::views::reverse(*programs)) firsts.push_back(program->first);
  return firsts;
}

}  // namespace weft::trace
