#include "jit/loop/loop_ir.h"

#include <array>
#include <bit>

#include "runtime/base/check.h"

namespace weft::loop {
namespace {

constexpr std::array kOpcodeNames = {"literal",
                                     "parameter",
                                     "task",
                                     "thread",
                                     "splat",
                                     "ramp",
                                     "extract",
                                     "interleave",
                                     "reinterpret",
                                     "look_up",
                                     "convert",
                                     "neg",
                                     "abs",
                                     "not",
                                     "exp",
                                     "exp2",
                                     "expm1",
                                     "log",
                                     "log2",
                                     "log10",
                                     "log1p",
                                     "sqrt",
                                     "sin",
                                     "cos",
                                     "tan",
                                     "asin",
                                     "acos",
                                     "tanh",
                                     "erf",
                                     "erfc",
                                     "floor",
                                     "add",
                                     "sub",
                                     "mul",
                                     "div",
                                     "rem",
                                     "index_div",
                                     "index_rem",
                                     "pow",
                                     "atan2",
                                     "hypot",
                                     "copysign",
                                     "and",
                                     "or",
                                     "xor",
                                     "shift_left",
                                     "shift_right",
                                     "shift_right_signed",
                                     "equal",
                                     "not_equal",
                                     "less",
                                     "less_equal",
                                     "select",
                                     "dot_pairs",
                                     "quick_exp",
                                     "load",
                                     "store",
                                     "stream",
                                     "prefetch",
                                     "load_strided",
                                     "store_strided",
                                     "load_ascending",
                                     "load_nearby",
                                     "transpose",
                                     "variable",
                                     "read",
                                     "assign",
                                     "for",
                                     "if",
                                     "shared_load",
                                     "shared_store",
                                     "barrier",
                                     "arrive",
                                     "shuffle"};
static_assert(kOpcodeNames.size() == static_cast<std::size_t>(Opcode::Shuffle) + 1);

bool has_result(Opcode opcode) {
  return opcode != Opcode::Store && opcode != Opcode::Stream && opcode != Opcode::Prefetch &&
         opcode != Opcode::Assign && opcode != Opcode::If && opcode != Opcode::SharedStore &&
         opcode != Opcode::Barrier && opcode != Opcode::StoreStrided && opcode != Opcode::Transpose;
}

std::string describe(const Kernel& kernel, const Instruction& instruction) {
  std::string text = kOpcodeNames.at(static_cast<std::size_t>(instruction.opcode));
  switch (instruction.opcode) {
    case Opcode::Literal:
      return std::visit([](auto value) { return format_text("{}", value); }, instruction.literal);
    case Opcode::Parameter:
    case Opcode::Load:
    case Opcode::LoadNearby:
    case Opcode::Prefetch:
    case Opcode::Stream:
    case Opcode::Store: text += " " + kernel.parameters[instruction.index].name; break;
    case Opcode::LoadStrided:
    case Opcode::StoreStrided:
    case Opcode::LoadAscending:
      text += format_text(" {} by {}", kernel.parameters[instruction.index].name,
                          std::get<std::int64_t>(instruction.literal));
      break;
    case Opcode::Extract:
    case Opcode::Transpose:
    case Opcode::SharedLoad:
    case Opcode::SharedStore: text += format_text(" #{}", instruction.index); break;
    default: break;
  }
  for (const Id operand : instruction.operands) text += format_text(" %{}", operand);
  return text;
}

void print_block(const Kernel& kernel, const std::vector<Id>& block, int depth, std::string& out) {
  for (const Id id : block) {
    const Instruction& instruction = kernel.instructions[id];
    out.append(2 * static_cast<std::size_t>(depth), ' ');
    if (has_result(instruction.opcode)) {
      const Type type = instruction.type;
      out += format_text("%{}: {}{} = ", id, type.dtype,
                         type.lanes > 1 ? format_text("x{}", type.lanes) : "");
    }
    out += describe(kernel, instruction) + "\n";
    print_block(kernel, instruction.body, depth + 1, out);
  }
}

}  // namespace

std::uint64_t to_word(Number number) {
  return std::visit([](auto value) { return std::bit_cast<std::uint64_t>(value); }, number);
}

Hash hash_of(const Kernel& kernel) {
  std::vector<std::uint64_t> words;
  const auto put = [&](auto... values) {
    (words.push_back(static_cast<std::uint64_t>(values)), ...);
  };
  const auto put_ids = [&](const std::vector<Id>& ids) {
    put(ids.size());
    for (const Id id : ids) put(id);
  };
  put(hash_text(kernel.name).low, kernel.threads, kernel.few_tasks, kernel.parameters.size(),
      kernel.shared_arrays.size());
  for (const Parameter& parameter : kernel.parameters) put(parameter.kind, parameter.dtype);
  for (const SharedArray& array : kernel.shared_arrays) put(array.dtype, array.size);
  put_ids(kernel.body);
  for (const Instruction& instruction : kernel.instructions) {
    put(instruction.opcode, instruction.type.dtype, instruction.type.lanes, instruction.index,
        to_word(instruction.literal));
    put_ids(instruction.operands);
    put_ids(instruction.body);
  }
  return hash_bytes(words.data(), words.size() * sizeof(std::uint64_t));
}

std::string to_string(const Kernel& kernel) {
  std::string out = format_text("kernel {}, {} threads\n", kernel.name, kernel.threads);
  for (const Parameter& parameter : kernel.parameters) {
    static constexpr std::array kKinds = {"reads", "writes", "takes"};
    out += format_text("  {} {}: {}\n", kKinds.at(static_cast<std::size_t>(parameter.kind)),
                       parameter.name, parameter.dtype);
  }
  for (const SharedArray& array : kernel.shared_arrays) {
    out += format_text("  shares {}[{}]\n", array.dtype, array.size);
  }
  print_block(kernel, kernel.body, 1, out);
  return out;
}

}  // namespace weft::loop
