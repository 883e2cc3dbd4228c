#include "frontend/tensor/journal.h"

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/base/recycling.h"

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

Tensor* handle_of(const HandleAnchor& anchor) {
  const HandleAnchor* last = &anchor;
  while (last->handle == nullptr && last->heir) last = last->heir.get();
  return last->handle;
}

bool is_reachable(const Rebinding& change) { return handle_of(*change.anchor) != nullptr; }
bool is_reachable(const PendingRebinding& change) { return handle_of(*change.anchor) != nullptr; }
bool is_reachable(const NewHistory& change) { return !change.tensor.expired(); }
bool is_reachable(const Conversion& change) { return !change.cell.expired(); }
bool is_reachable(const Draw& /*change*/) { return true; }

class TensorJournal final : public trace::Journal {
 public:
  explicit TensorJournal(Trace& trace) : trace_(trace) {}

  // `shifts` says that it is part of a move between neighbours in an array.
  void add(Change change, bool shifts = false) {
    entries_.emplace_back(trace_.now(), std::move(change), shifts);
  }

  void add_original(std::shared_ptr<HandleAnchor> anchor, std::weak_ptr<TensorImpl> tensor) {
    originals_.emplace_back(std::move(anchor), std::move(tensor));
  }

  void undo(trace::Time time) override {
    for (const auto& [anchor, tensor] : originals_) {
      const Tensor* handle = anchor->handle;
      if (handle != nullptr && handle->defined() &&
          TensorAccess::pointer(*handle) == tensor.lock()) {
        anchor->restored = true;
      }
    }
    drop_erasures();
    for (; !entries_.empty() && entries_.back().time > time; entries_.pop_back()) {
      std::visit([this](auto& change) { take_back(change); }, entries_.back().change);
    }
    for (const auto& [anchor, tensor] : originals_) anchor->restored = false;
  }

  void drop_unreachable() noexcept override {
    drop_erasures();
    // An old tensor that is dropped takes the handle to its gradient with it.
    for (std::size_t dropped = 1; dropped > 0;) dropped = std::erase_if(entries_, is_moot);
  }

  void drop_settled() noexcept override {
    if (!trace_.has_pending_ops()) return clear();
    std::erase_if(entries_, [this](const Entry& entry) {
      const auto* change = std::get_if<Rebinding>(&entry.change);
      const Tensor* handle = change != nullptr ? handle_of(*change->anchor) : nullptr;
      return handle == nullptr || !handle->defined() ||
             !trace_.owns(*TensorAccess::pointer(*handle)->cell->value);
    });
  }

  void clear() noexcept override {
    entries_.clear();
    originals_.clear();
  }

 private:
  struct Entry {
    trace::Time time;
    Change change;
    bool shifts;
  };

  // What a handle had before the body replaced it, ahead of all ops. If the body ends by putting
  // that back, it is taken for the work of a scope guard, which eager code would have done too.
  struct Original {
    std::shared_ptr<HandleAnchor> anchor;
    std::weak_ptr<TensorImpl> tensor;
  };

  static bool is_moot(const Entry& entry) {
    return !std::visit([](const auto& change) { return is_reachable(change); }, entry.change);
  }

  // A vector's erase() shifts its elements and destroys the last. That one cannot come back, so
  // taking back the other moves would lose its tensor.
  void drop_erasures() noexcept {
    const auto ends_erasure = [](const Entry& entry) { return entry.shifts && is_moot(entry); };
    for (auto last = std::ranges::find_if(entries_, ends_erasure); last != entries_.end();
         last = std::find_if(last, entries_.end(), ends_erasure)) {
      auto first = last;
      while (first != entries_.begin() && first[-1].shifts && first[-1].time == last->time) --first;
      last = entries_.erase(first, last + 1);
    }
  }

  static Tensor* handle_to_restore(const HandleAnchor& anchor) {
    return anchor.restored ? nullptr : handle_of(anchor);
  }

  static void take_back(Rebinding& change) {
    Tensor* const handle = handle_to_restore(*change.anchor);
    if (handle != nullptr) TensorAccess::rebind(*handle, std::move(change.old));
  }

  void take_back(PendingRebinding& change) {
    Tensor* const handle = handle_to_restore(*change.anchor);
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
    }
  }

  static void take_back(Conversion& change) {
    if (const std::shared_ptr<trace::Cell> cell = change.cell.lock()) *cell = std::move(change.old);
  }

  static void take_back(const Draw& change) { change.restore(change.before, change.after); }

  Trace& trace_;
  std::vector<Entry> entries_;
  std::vector<Original> originals_;
};

TensorJournal& journal_of(Trace& trace) {
  if (trace.journal() == nullptr) trace.set_journal(std::make_unique<TensorJournal>(trace));
  return static_cast<TensorJournal&>(*trace.journal());
}

Trace* trace_with_pending_ops() {
  Trace* const trace = Trace::outermost();
  return trace != nullptr && trace->has_pending_ops() ? trace : nullptr;
}

const std::shared_ptr<HandleAnchor>& anchor_of(Tensor& handle) {
  std::shared_ptr<HandleAnchor>& anchor = TensorAccess::anchor(handle);
  if (!anchor) anchor = make_recycled<HandleAnchor>(&handle);
  return anchor;
}

void note_change(Trace& trace, Tensor& handle, bool shifts = false) {
  const std::shared_ptr<TensorImpl>& old = TensorAccess::pointer(handle);
  if (!trace.has_pending_ops()) {
    if (old && !trace.is_local_to_body(&handle))
      journal_of(trace).add_original(anchor_of(handle), old);
    return;
  }
  // Such a tensor came to the handle in this epoch, so the one before it has been noted.
  if (old && old->epoch == trace.epoch()) return;
  const bool is_new = old && trace.owns(*old->cell->value) && !old->cell->updating;
  // A local does not outlive a failed check, so it needs only what it had before the recording.
  if (is_new && trace.is_local_to_body(&handle)) return;
  const std::shared_ptr<HandleAnchor>& anchor = anchor_of(handle);
  if (anchor->noted_in == trace.epoch()) return;

  // A program that finds a bad value has overwritten its inputs, and cannot be run again. So it has
  // to store whatever a handle had at such a check.
  if (is_new && !trace.may_fail_after(old->epoch)) {
    const trace::Recording::Mark value = trace.mark(*old->cell->value);
    journal_of(trace).add(PendingRebinding{anchor, old, old->cell, old->view, value}, shifts);
  } else {
    journal_of(trace).add(Rebinding{anchor, old}, shifts);
    if (is_new) trace.note_pinned(old->cell->value->type().bytes());
  }
  anchor->noted_in = trace.epoch();
}

// The calling thread's trace, if it has ops waiting or is in a jitted body that has yet to record.
Trace* trace_that_notes() {
  Trace* const trace = Trace::outermost();
  return trace != nullptr && (trace->has_pending_ops() || trace->in_body()) ? trace : nullptr;
}

}  // namespace

void note_rebinding(Tensor& handle, const Tensor& next) {
  Trace* const trace = trace_that_notes();
  if (trace != nullptr && (trace->has_pending_ops() || next.defined())) note_change(*trace, handle);
}

void note_move(Tensor& to, Tensor& from, bool assigning) noexcept try {
  Trace* const trace = trace_that_notes();
  if (trace == nullptr) return;
  const bool shifts = &from == &to + 1;
  if (assigning && (trace->has_pending_ops() || from.defined())) note_change(*trace, to, shifts);
  if (!from.defined()) return;
  if (!assigning && TensorAccess::anchor(from) && trace->has_pending_ops() &&
      !trace->is_local_to_body(&from) && !trace->is_local_to_body(&to)) {
    anchor_of(from)->heir = anchor_of(to);
  }
  note_change(*trace, from, assigning && shifts);
} catch (const std::bad_alloc&) {
  return;
}

void note_new_history(const std::shared_ptr<TensorImpl>& impl) {
  Trace* const trace = trace_with_pending_ops();
  if (trace == nullptr || impl->epoch == trace->epoch()) return;
  journal_of(*trace).add(NewHistory{impl, impl->edge});
}

void note_conversion(const std::shared_ptr<trace::Cell>& cell) {
  if (Trace* const trace = trace_with_pending_ops())
    journal_of(*trace).add(Conversion{cell, *cell});
}

void note_generator(RngState before, RngState after, RestoreGenerator restore) {
  Trace* const trace = trace_with_pending_ops();
  if (trace != nullptr) journal_of(*trace).add(Draw{before, after, restore});
}

}  // namespace weft::detail
