#include "tracer/recording/recording.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

#include "runtime/base/recycling.h"
#include "tracer/ir/builder.h"

namespace weft::trace {
namespace {

// An eager op has a few inputs, and scanning them is cheaper than a hash table's allocations.
constexpr std::size_t kScannedInputs = 8;

// Starts each entry of the key, so that no two recordings give the same words.
enum Tag : std::uint8_t { kArray, kNumber, kOutput, kEnd, kNode, kSettledNode };

Tag node_tag(const Recording::Stamp& stamp) { return stamp.checks.settled ? kSettledNode : kNode; }

// A tag and a number in one word. An eager op's key hashes faster if it has at most 16.
std::uint64_t tagged(int tag, std::uint64_t number) { return number << 8 | tag; }

ir::Storage copy_of(const ir::Storage& storage) {
  return {copy_buffer(*storage.buffer, storage.buffer->device()), storage.layout};
}

bool misaligned(const Buffer& buffer) {
  return reinterpret_cast<std::uintptr_t>(buffer.data()) % kBufferAlignment != 0;
}

// On a GPU, this waits for the program.
Number read_scalar(const ir::Storage& storage, DType dtype) {
  const Buffer& buffer = *storage.buffer;
  std::int64_t bytes = 0;
  memory_of(buffer.device()).copy_to_host(&bytes, buffer.data(), element_size(dtype));
  return load_element(dtype, &bytes, 0);
}

// Never throws, since the program has changed its inputs by now.
std::exception_ptr error_of(const Compiled& compiled, std::size_t number,
                            std::span<const ir::Storage> culprits) {
  try {
    const ir::LoweredCheck check = compiled.check(number);
    if (!check.culprit_type) throw Error(check.message);
    throw Error(check.describe(read_scalar(culprits[check.culprit_index], *check.culprit_type)));
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

class Recording::Addition {
 public:
  explicit Addition(Recording& recording) : to_(recording) {}
  Addition(const Addition&) = delete;
  Addition& operator=(const Addition&) = delete;

  ~Addition() {
    if (kept_) return;
    to_.key_.truncate(words_);
    std::erase_if(to_.later_inputs_,
                  [&](const auto& entry) { return std::cmp_greater_equal(entry.second, inputs_); });
    to_.inputs_.resize(inputs_);
    to_.nodes_.resize(nodes_);
    to_.operands_.resize(operands_);
    to_.values_.resize(values_);
  }

  void keep() { kept_ = true; }

 private:
  Recording& to_;
  std::size_t words_ = to_.key_.size();
  std::size_t inputs_ = to_.inputs_.size();
  std::size_t nodes_ = to_.nodes_.size();
  std::size_t operands_ = to_.operands_.size();
  std::size_t values_ = to_.values_.size();
  bool kept_ = false;
};

// Flattened, since every op comes here, and GCC would call a function for each word of the key.
[[gnu::flatten]] ShortVector<ArrayRef> Recording::append(const ir::Op& op,
                                                         std::span<const Operand> operands,
                                                         CallRef call, const Stamp& stamp) {
  const std::span<const ir::TensorType> results = call->results;
  if (empty()) tf32_ = tf32_policy();
  Addition addition(*this);
  const std::size_t first = operands_.size();
  for (const Operand& operand : operands) operands_.push_back(id_of(operand));
  const auto node = static_cast<int>(nodes_.size());
  auto id = static_cast<ir::ValueId>(values_.size());
  key_.add_word(tagged(node_tag(stamp), operands.size()));
  key_.add(call->key);

  for (std::size_t i = first; i < operands_.size(); ++i) key_.add_word(operands_[i]);
  nodes_.emplace_back(&op, op.self.lock(), std::move(call), operands_.size(), id, stamp);

  ShortVector<ArrayRef> arrays;
  arrays.reserve(results.size());
  for (const ir::TensorType& type : results) {
    Value& value = values_.emplace_back();
    value.array = arrays.emplace_back(make_recycled<Array>(type, device_, *this, id));
    value.node = node;
    value.is_real = is_floating_point(type.dtype);
    value.first = id;
    ++id;
  }
  addition.keep();
  if (stamp.checks.late()) last_late_ = node;
  return arrays;
}

std::span<const ir::ValueId> Recording::operands_of(std::size_t node) const {
  const std::size_t begin = node == 0 ? 0 : nodes_[node - 1].operands_end;
  return std::span(operands_).subspan(begin, nodes_[node].operands_end - begin);
}

ir::ValueId Recording::id_of(const Operand& operand) {
  if (operand.array && operand.array->recording() == this) return operand.array->id_;
  // Numbers are never merged: two that are equal in this call may differ in the next.
  const int known = operand.array ? find_input(*operand.array) : kNone;
  return inputs_[known != kNone ? known : add_input(operand)].id;
}

int Recording::find_input(const Array& array) const {
  for (std::size_t i = 0; i < std::min(inputs_.size(), kScannedInputs); ++i) {
    if (inputs_[i].operand.array.get() == &array) return static_cast<int>(i);
  }
  const auto found = later_inputs_.find(&array);
  return found == later_inputs_.end() ? kNone : found->second;
}

int Recording::add_input(const Operand& operand) {
  const auto index = static_cast<int>(inputs_.size());
  if (operand.array) {
    key_.add_word(tagged(kArray, static_cast<std::uint64_t>(operand.array->type().dtype)));
    key_.add(operand.array->type().shape);
    key_.add(operand.array->storage_.layout.order);
    if (inputs_.size() >= kScannedInputs) later_inputs_.emplace(operand.array.get(), index);
  } else {
    key_.add_word(tagged(kNumber, operand.number.index()));
  }
  inputs_.emplace_back(operand, static_cast<ir::ValueId>(values_.size()));
  Value& value = values_.emplace_back();
  value.input = index;
  value.is_real = operand.array && is_floating_point(operand.array->type().dtype);
  return index;
}

ArrayRef Recording::add_placeholder(const ir::TensorType& type) {
  const auto id = static_cast<ir::ValueId>(values_.size());
  auto array = std::make_shared<Array>(type, device_, *this, id);
  Addition addition(*this);
  add_input({array});
  addition.keep();
  values_[id].array = array;
  return array;
}

std::vector<Operand> Recording::inputs() const {
  std::vector<Operand> operands;
  for (const Input& input : inputs_) operands.push_back(input.operand);
  return operands;
}

void Recording::start_update(const ArrayRef& old, const Array& next) {
  int input = find_input(*old);
  // Two cells can hold one array. Each then needs an input, and will get a copy, of its own.
  if (input == kNone || inputs_[input].updated) {
    Addition addition(*this);
    input = add_input({old});
    addition.keep();
  }
  inputs_[input].updated = true;
  Value& value = values_[next.id_];
  value.updates_input = input;
  value.replaces = inputs_[input].id;
  value.first = kNone;
}

void Recording::continue_update(const Array& previous, const Array& next, bool updating) {
  Value& value = values_[next.id_];
  if (updating) value.updates_input = std::exchange(values_[previous.id_].updates_input, kNone);
  value.replaces = previous.id_;
  value.first = values_[previous.id_].first;
}

bool Recording::predates_late_check(const Array& array) const {
  if (!has_late_checks()) return false;
  if (array.recording() != this) return array.computed();
  return values_[array.id_].first < nodes_[last_late_].first_result;
}

ArrayRef Recording::revive(const Mark& mark) {
  if (empty() || mark.start_time != start_time()) return nullptr;
  std::weak_ptr<Array>& known = values_[mark.id].array;
  ArrayRef array = known.lock();
  if (!array) known = array = std::make_shared<Array>(mark.type, device_, *this, mark.id);
  return array;
}

void Recording::add_output(ArrayRef array, const Value& value) {
  if (value.updates_input != kNone) {
    updates_.push_back({static_cast<std::size_t>(value.updates_input), outputs_.size()});
  }
  outputs_.push_back(std::move(array));
}

void Recording::unseal() {
  outputs_.clear();
  updates_.clear();
  arguments_.clear();
}

void Recording::cut_short(const Failure& failure) {
  const auto kept = std::ranges::partition_point(
      nodes_, [&](const Node& node) { return node.stamp.time < failure.time; });
  nodes_to_run_ = kept - nodes_.begin();
  for (Value& value : values_) {
    ArrayRef array = value.array.lock();
    if (!array) continue;
    ir::ValueId id = array->id_;
    while (id != kNone && values_[id].node >= kept - nodes_.begin()) id = values_[id].replaces;
    if (id != kNone && values_[id].node != kNone) {
      array->id_ = id;
      add_output(std::move(array), value);
      continue;
    }
    value.array.reset();
    if (id == kNone) {
      array->settle({}, failure.error);
    } else {
      array->settle(inputs_[values_[id].input].operand.array->storage());
    }
  }
}

Hash Recording::seal() {
  for (const Value& value : values_) {
    if (ArrayRef array = value.array.lock()) add_output(std::move(array), value);
  }
  add_ending(key_);
  return key_.hash();
}

void Recording::add_ending(ir::Key& key) const {
  for (const ArrayRef& output : outputs_) {
    key.add_word(tagged(kOutput, output->id_));
    key.add_word(values_[output->id_].updates_input);
  }
  const int place = device_.is_cpu() ? 0 : 1 + device_.index();
  key.add_word(tagged(kEnd, 4 * place + (tf32_.convolution ? 1 : 0) + (tf32_.matmul ? 2 : 0)));
}

Sizes Recording::sizes() const {
  Sizes sizes;
  ir::Key key;
  for (const auto& [operand, id, updated] : inputs_) {
    key.add_word(id);
    if (!operand.array) {
      key.add_word(kNumber);
      key.add_word(operand.number.index());
      continue;
    }
    const auto& [dtype, shape] = operand.array->type();
    key.add_word(kArray);
    key.add_word(static_cast<std::uint64_t>(dtype));
    key.add(operand.array->storage_.layout.order);
    sizes.slots.insert(sizes.slots.end(), shape.begin(), shape.end());
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    key.add_word(node_tag(node.stamp));
    key.add_word(node.stamp.checks.count);
    key.add(node.call->family);
    key.add_word(operands_of(i).size());
    for (const ir::ValueId id : operands_of(i)) key.add_word(id);
    for (const std::int64_t size : node.call->attribute_sizes) {
      if (size < 0) key.add_word(sizes.slots.size());
      sizes.slots.push_back((size < 0 ? -ir::Size(size) : size).sample());
    }
    key.add_word(SIZE_MAX);
  }
  add_ending(key);
  sizes.family = key.hash();
  return sizes;
}

ir::Graph Recording::graph(std::span<const ArrayRef> outputs) const {
  ir::Builder builder;
  std::vector<ir::Value> values;  // By id: inputs and results come in the order they were recorded.
  auto input = inputs_.begin();
  const auto add_inputs_due = [&] {
    for (; input != inputs_.end() && std::cmp_equal(input->id, values.size()); ++input) {
      values.push_back(builder.input(input->operand.type()));
    }
  };

  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    add_inputs_due();
    if (i < nodes_to_run_) {
      std::vector<ir::Value> operands;
      for (const ir::ValueId id : operands_of(i)) operands.push_back(values[id]);
      const Node& node = nodes_[i];
      std::ranges::copy(builder.apply(*node.op, operands, node.call->attributes),
                        std::back_inserter(values));
    } else {
      values.resize(values.size() + nodes_[i].call->results.size());
    }
  }
  add_inputs_due();
  WEFT_ASSERT(values.size() == values_.size());

  std::vector<ir::Value> results;
  for (const ArrayRef& output : outputs) results.push_back(values[output->id_]);
  return std::move(builder).finish(results);
}

Source Recording::source() const {
  Source source{graph(), {.device = device_, .updates = updates_, .tf32 = tf32_}};
  for (const Input& input : inputs_) {
    const ArrayRef& array = input.operand.array;
    source.signature.inputs.push_back(array ? std::optional(array->storage().layout)
                                            : std::nullopt);
  }
  for (const Node& node : nodes_) {
    const auto [count, settled] = node.stamp.checks;
    source.settled_checks.insert(source.settled_checks.end(), count, settled);
  }
  return source;
}

// The buffer that each update overwrites: its input's, unless anything else can still see that.
std::vector<ir::Storage> Recording::claim_updated_buffers() {
  std::vector<ir::Storage> claimed;
  claimed.reserve(updates_.size());
  for (const ir::Update& update : updates_) {
    const ArrayRef& old = inputs_[update.input].operand.array;
    const bool unshared = old.use_count() == 1 && ir::exclusively_held(old->storage());
    claimed.push_back(unshared ? old->storage() : copy_of(old->storage()));
    arguments_[update.input] = claimed.back().buffer.get();
  }
  return claimed;
}

const Recording::Node& Recording::node_of_late_check(std::size_t check) const {
  for (const Node& node : nodes_) {
    if (!node.stamp.checks.late()) continue;
    if (check < node.stamp.checks.count) return node;
    check -= node.stamp.checks.count;
  }
  fail_internal("a program has more checks than its ops");
}

std::optional<Failure> Recording::run(const Compiled& compiled) {
  if (!compiled.program) return std::nullopt;
  for (const Input& input : inputs_) {
    const Operand& operand = input.operand;
    // Made in place: copying a variant that was just written stalls the processor.
    operand.array ? arguments_.emplace_back(operand.array->storage().buffer.get())
                  : arguments_.emplace_back(operand.number);
  }
  std::vector<ir::Storage> claimed = claim_updated_buffers();
  // Kernels count on the allocator's alignment, which borrowed memory need not have.
  std::vector<std::shared_ptr<Buffer>> aligned;
  for (ir::Argument& argument : arguments_) {
    Buffer** buffer = std::get_if<Buffer*>(&argument);
    if (buffer == nullptr || !(*buffer)->borrowed() || !misaligned(**buffer)) continue;
    *buffer = aligned.emplace_back(copy_buffer(**buffer, device_)).get();
  }

  std::vector<ir::Storage> results = compiled.program->run(arguments_);
  for (std::size_t i = 0; i < updates_.size(); ++i) {
    results[updates_[i].output] = std::move(claimed[i]);
  }

  std::optional<Failure> failure;
  auto first_void = static_cast<ir::ValueId>(values_.size());
  const std::span<const ir::Storage> outcome = std::span(results).subspan(outputs_.size());
  const std::int64_t status =
      outcome.empty() ? 0 : std::get<std::int64_t>(read_scalar(outcome.front(), DType::Int32));
  if (status != 0) {
    const Node& node = node_of_late_check(status - 1);
    failure = {error_of(compiled, status - 1, outcome.subspan(1)), node.stamp.time, true};
    first_void = node.first_result;
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    // The program has kept whatever was there before the failure as it was then.
    if (!failure || values_[outputs_[i]->id_].first < first_void) {
      outputs_[i]->settle(std::move(results[i]));
    } else {
      outputs_[i]->settle({}, failure->error);
    }
  }
  return failure;
}

void Recording::abandon(const std::exception_ptr& reason) {
  for (const Value& value : values_) {
    const ArrayRef array = value.array.lock();
    if (!array) continue;
    if (value.updates_input == kNone) {
      array->settle({}, reason);
    } else {
      array->settle(inputs_[value.updates_input].operand.array->storage());
    }
  }
}

void Recording::clear() {
  communicates_ = false;
  key_.clear();
  inputs_.clear();
  if (!later_inputs_.empty()) later_inputs_.clear();
  nodes_.clear();
  operands_.clear();
  values_.clear();
  last_late_ = kNone;
  nodes_to_run_ = SIZE_MAX;
  unseal();
}

}  // namespace weft::trace
