#include "frontend/journal.h"

#include <cstddef>
#include <utility>
#include <variant>
#include <vector>

namespace weft::detail {
namespace {

using trace::Trace;

// A handle's old tensor, or none.
struct Rebinding {
  std::shared_ptr<HandleAnchor> anchor;
  std::shared_ptr<TensorImpl> old;
};

// A handle's old tensor that has yet to be computed. Holding it would make the program store every
// step of `h = f(h)`, and all that those saved for a backward pass. Only a lack of memory that no
// one op causes can bring it back. It then has no history, unless something else has kept it alive.
struct PendingRebinding {
  std::shared_ptr<HandleAnchor> anchor;
  std::weak_ptr<TensorImpl> old;
  std::weak_ptr<trace::Cell> cell;
  std::shared_ptr<const View> view;
  trace::Recording::Mark value;
};

struct NewHistory {
  std::weak_ptr<TensorImpl> tensor;
  autograd::Edge edge;
  std::shared_ptr<TensorImpl> root;
};

struct Conversion {
  std::weak_ptr<trace::Cell> cell;
  trace::Cell old;
};

struct Draw {
  RngState before;
  RngState after;
  RestoreGenerator restore;
};

using Change = std::variant<Rebinding, PendingRebinding, NewHistory, Conversion, Draw>;

bool is_reachable(const Rebinding& change) { return change.anchor->handle != nullptr; }
bool is_reachable(const PendingRebinding& change) { return change.anchor->handle != nullptr; }
bool is_reachable(const NewHistory& change) { return !change.tensor.expired(); }
bool is_reachable(const Conversion& change) { return !change.cell.expired(); }
bool is_reachable(const Draw& /*change*/) { return true; }

class TensorJournal final : public trace::Journal {
 public:
  explicit TensorJournal(Trace& trace) : trace_(trace) {}

  void add(Change change) { entries_.emplace_back(trace_.now(), std::move(change)); }

  void undo(trace::Time time) override {
    for (; !entries_.empty() && entries_.back().time > time; entries_.pop_back()) {
      std::visit([this](auto& change) { take_back(change); }, entries_.back().change);
    }
  }

  void drop_unreachable() noexcept override {
    const auto is_moot = [](const Entry& entry) {
      return !std::visit([](const auto& change) { return is_reachable(change); }, entry.change);
    };
    // An old tensor that is dropped takes the handle to its gradient with it.
    while (std::erase_if(entries_, is_moot) > 0) {
    }
  }

  void clear() noexcept override { entries_.clear(); }

 private:
  struct Entry {
    trace::Time time;
    Change change;
  };

  static void take_back(Rebinding& change) {
    if (Tensor* handle = change.anchor->handle)
      TensorAccess::rebind(*handle, std::move(change.old));
  }

  void take_back(PendingRebinding& change) {
    Tensor* const handle = change.anchor->handle;
    if (handle == nullptr) return;
    std::shared_ptr<TensorImpl> old = change.old.lock();
    if (!old) {
      std::shared_ptr<trace::Cell> cell = change.cell.lock();
      if (!cell) {
        trace::ArrayRef value = trace_.revive(change.value);
        // The value came from a failed op, so an earlier entry has what the handle is to hold.
        if (!value) return;
        cell = std::make_shared<trace::Cell>(std::move(value));
      }
      old = std::make_shared<TensorImpl>(std::move(cell), change.view);
    }
    TensorAccess::rebind(*handle, std::move(old));
  }

  static void take_back(NewHistory& change) {
    if (const std::shared_ptr<TensorImpl> tensor = change.tensor.lock()) {
      tensor->edge = std::move(change.edge);
      tensor->root = std::move(change.root);
    }
  }

  static void take_back(Conversion& change) {
    if (const std::shared_ptr<trace::Cell> cell = change.cell.lock()) *cell = std::move(change.old);
  }

  static void take_back(const Draw& change) { change.restore(change.before, change.after); }

  Trace& trace_;
  std::vector<Entry> entries_;
};

void add_to(Trace& trace, Change change) {
  if (trace.journal() == nullptr) trace.set_journal(std::make_unique<TensorJournal>(trace));
  static_cast<TensorJournal*>(trace.journal())->add(std::move(change));
}

}  // namespace

void note_rebinding(Tensor& handle) {
  Trace* const trace = Trace::with_pending_ops();
  if (trace == nullptr) return;
  const std::shared_ptr<TensorImpl>& old = TensorAccess::pointer(handle);
  // Such a tensor came to the handle in this epoch, so the one before it has been noted.
  if (old && old->epoch == trace->epoch()) return;
  std::shared_ptr<HandleAnchor>& anchor = TensorAccess::anchor(handle);
  if (!anchor) anchor = std::make_shared<HandleAnchor>(&handle);
  if (anchor->noted_in == trace->epoch()) return;

  // A program that finds a bad value has overwritten its inputs, and cannot be run again. So it has
  // to compute whatever a handle had at such a check.
  if (old && trace->owns(*old->cell->value) && !old->cell->updating &&
      !trace->may_fail_after(old->epoch)) {
    add_to(*trace,
           PendingRebinding{anchor, old, old->cell, old->view, trace->mark(*old->cell->value)});
  } else {
    add_to(*trace, Rebinding{anchor, old});
  }
  anchor->noted_in = trace->epoch();
}

void note_new_history(const std::shared_ptr<TensorImpl>& impl) {
  Trace* const trace = Trace::with_pending_ops();
  if (trace == nullptr || impl->epoch == trace->epoch()) return;
  add_to(*trace, NewHistory{impl, impl->edge, impl->root});
}

void note_conversion(const std::shared_ptr<trace::Cell>& cell) {
  if (Trace* const trace = Trace::with_pending_ops()) add_to(*trace, Conversion{cell, *cell});
}

void note_generator(RngState before, RngState after, RestoreGenerator restore) {
  if (Trace* const trace = Trace::with_pending_ops()) add_to(*trace, Draw{before, after, restore});
}

}  // namespace weft::detail
