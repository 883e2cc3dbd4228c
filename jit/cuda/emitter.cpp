#include "jit/cuda/emitter.h"

#include <bit>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/cuda/scalar_type.h"
#include "runtime/base/check.h"

namespace weft::cuda {
namespace {

using loop::Id;
using loop::Instruction;
using loop::Opcode;
using loop::Parameter;

std::string type_name(loop::Type type) {
  if (type.lanes == 1) return std::string(scalar_type(type.dtype));
  return format_text("Vector<{}, {}>", scalar_type(type.dtype), type.lanes);
}

// The function in weft_device.cuh for an instruction that is no more than a call on its operands.
std::string_view function_name(Opcode opcode) {
  switch (opcode) {
    case Opcode::Neg: return "neg";
    case Opcode::Abs: return "abs";
    case Opcode::Not: return "bit_not";
    case Opcode::Exp: return "exp";
    case Opcode::Exp2: return "exp2";
    case Opcode::Expm1: return "expm1";
    case Opcode::Log: return "log";
    case Opcode::Log2: return "log2";
    case Opcode::Log10: return "log10";
    case Opcode::Log1p: return "log1p";
    case Opcode::Sqrt: return "sqrt";
    case Opcode::Sin: return "sin";
    case Opcode::Cos: return "cos";
    case Opcode::Tan: return "tan";
    case Opcode::Asin: return "asin";
    case Opcode::Acos: return "acos";
    case Opcode::Tanh: return "tanh";
    case Opcode::Erf: return "erf";
    case Opcode::Erfc: return "erfc";
    case Opcode::Floor: return "floor";
    case Opcode::Add: return "add";
    case Opcode::Sub: return "sub";
    case Opcode::Mul: return "mul";
    case Opcode::Div: return "div";
    case Opcode::Rem: return "rem";
    case Opcode::IndexDiv: return "index_div";
    case Opcode::IndexRem: return "index_rem";
    case Opcode::Pow: return "pow";
    case Opcode::Atan2: return "atan2";
    case Opcode::Hypot: return "hypot";
    case Opcode::CopySign: return "copysign";
    case Opcode::And: return "bit_and";
    case Opcode::Or: return "bit_or";
    case Opcode::Xor: return "bit_xor";
    case Opcode::ShiftLeft: return "shift_left";
    case Opcode::ShiftRight: return "shift_right";
    case Opcode::Equal: return "equal";
    case Opcode::NotEqual: return "not_equal";
    case Opcode::Less: return "less";
    case Opcode::LessEqual: return "less_equal";
    case Opcode::Select: return "select";
    case Opcode::Arrive: return "arrive";
    case Opcode::Shuffle: return "shuffle";
    default: fail_internal("an instruction that the CUDA emitter does not know");
  }
}

// The shortest digits that read back as `value`, in a form that is not an integer's.
template <typename T>
std::string decimal(T value) {
  const std::string digits = format_text("{}", value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

// NVRTC has no INFINITY or NAN, so those are written as bits.
std::string real_literal(DType dtype, double value) {
  if (dtype == DType::Float32) {
    const auto narrow = static_cast<float>(value);
    if (std::isfinite(narrow)) return format_text("{}f", decimal(narrow));
    return format_text("__int_as_float({:#x} /* {} */)", std::bit_cast<std::int32_t>(narrow),
                       value);
  }
  if (std::isfinite(value)) return decimal(value);
  return format_text("__longlong_as_double({:#x}LL /* {} */)", std::bit_cast<std::int64_t>(value),
                     value);
}

// The lowest integer is not a literal: its digits alone do not fit the type.
template <typename T>
std::string integer_literal(std::int64_t value, std::string_view suffix) {
  if (value == std::numeric_limits<T>::min()) return format_text("({}{} - 1)", value + 1, suffix);
  return format_text("{}{}", value, suffix);
}

std::string literal(DType dtype, Number number) {
  if (is_floating_point(dtype)) return real_literal(dtype, as_real(number));
  const std::int64_t value = std::get<std::int64_t>(round_to(dtype, number));
  switch (dtype) {
    case DType::Bool: return value != 0 ? "true" : "false";
    case DType::Int32: return integer_literal<std::int32_t>(value, "");
    case DType::Int64: return integer_literal<std::int64_t>(value, "LL");
    default: return format_text("static_cast<{}>({})", scalar_type(dtype), value);
  }
}

// The underscore keeps it clear of keywords and of the emitter's own names.
std::string parameter_name(const Parameter& parameter) { return parameter.name + '_'; }

std::string parameter_type(const Parameter& parameter) {
  return format_text("{}{}{}", parameter.kind == Parameter::Kind::ReadPointer ? "const " : "",
                     scalar_type(parameter.dtype),
                     parameter.kind == Parameter::Kind::Value ? "" : "*");
}

// What other tasks have stored is read through a pointer that cannot be called restricted.
std::string restricted_declaration(const loop::Kernel& kernel, const Parameter& parameter) {
  const bool is_shared =
      parameter.kind == Parameter::Kind::WritePointer &&
      std::ranges::count(kernel.instructions, Opcode::Arrive, &Instruction::opcode) > 0;
  return format_text("{} {}{}", parameter_type(parameter),
                     parameter.kind == Parameter::Kind::Value || is_shared ? "" : "__restrict__ ",
                     parameter_name(parameter));
}

bool loads_input(const loop::Kernel& kernel, const Instruction& instruction) {
  return instruction.opcode == Opcode::Load &&
         kernel.parameters.at(static_cast<std::size_t>(instruction.index)).kind ==
             Parameter::Kind::ReadPointer;
}

// The accesses to global memory in a block of instructions.
struct Accesses {
  bool loads_input = false;
  bool stores = false;
  bool loads_input_after_store = false;
};

Accesses accesses_of(const loop::Kernel& kernel, const std::vector<Id>& block) {
  Accesses all;
  for (const Id id : block) {
    const Instruction& instruction = kernel.instructions.at(static_cast<std::size_t>(id));
    // No later load could be moved above those stores anyway.
    if (instruction.opcode == Opcode::Arrive) all.stores = false;
    Accesses own = accesses_of(kernel, instruction.body);
    own.loads_input |= loads_input(kernel, instruction);
    own.stores |= instruction.opcode == Opcode::Store;
    const bool follows_store = all.stores || (own.stores && instruction.opcode == Opcode::For);
    all.loads_input_after_store |=
        own.loads_input_after_store || (follows_store && own.loads_input);
    all.loads_input |= own.loads_input;
    all.stores |= own.stores;
  }
  return all;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (!text.empty()) text += separator;
    text += item;
  }
  return text;
}

// Writes the statements of a kernel, one for each instruction.
class BodyWriter {
 public:
  BodyWriter(const loop::Kernel& kernel, bool read_only_loads)
      : kernel_(kernel), read_only_loads_(read_only_loads) {}

  std::string write() && {
    for (std::size_t i = 0; i < kernel_.shared_arrays.size(); ++i) {
      const loop::SharedArray& array = kernel_.shared_arrays[i];
      line(format_text("alignas(16) __shared__ {} shared{}[{}];", scalar_type(array.dtype), i,
                       array.size));
    }
    for (const Id id : kernel_.body) statement(id);
    return std::move(text_);
  }

 private:
  const Instruction& at(Id id) const {
    return kernel_.instructions.at(static_cast<std::size_t>(id));
  }

  std::string parameter(const Instruction& instruction) const {
    return parameter_name(kernel_.parameters.at(static_cast<std::size_t>(instruction.index)));
  }

  // How a use of the result is spelled. Literals and parameters are written in place.
  std::string value(Id id) const {
    const Instruction& instruction = at(id);
    switch (instruction.opcode) {
      case Opcode::Literal: return literal(instruction.type.dtype, instruction.literal);
      case Opcode::Parameter: return parameter(instruction);
      case Opcode::Task: return "task";
      case Opcode::Variable: return format_text("var{}", id);
      case Opcode::For: return format_text("i{}", id);
      default: return format_text("v{}", id);
    }
  }

  std::string operand(const Instruction& instruction, std::size_t position) const {
    return value(instruction.operands.at(position));
  }

  std::string array(const Instruction& access) const {
    const bool shared = access.opcode == Opcode::SharedLoad || access.opcode == Opcode::SharedStore;
    return shared ? format_text("shared{}", access.index) : parameter(access);
  }

  bool is_scattered(const Instruction& access) const {
    return at(access.operands.at(0)).type.lanes > 1;
  }

  std::string load(const Instruction& access) const {
    WEFT_ASSERT(access.operands.size() == 1);
    const std::string offset = operand(access, 0);
    const std::string_view kind =
        read_only_loads_ && loads_input(kernel_, access) ? "_read_only" : "";
    if (is_scattered(access))
      return format_text("op::gather{}({}, {})", kind, array(access), offset);
    const std::string lanes = access.type.lanes == 1 ? "" : format_text("<{}>", access.type.lanes);
    return format_text("op::load{}{}({} + {})", kind, lanes, array(access), offset);
  }

  std::string store(const Instruction& access) const {
    WEFT_ASSERT(access.operands.size() == 2);
    const std::string offset = operand(access, 0);
    const std::string stored = operand(access, 1);
    if (access.type.lanes == 1) return format_text("{}[{}] = {};", array(access), offset, stored);
    if (is_scattered(access)) {
      return format_text("op::scatter({}, {}, {});", array(access), offset, stored);
    }
    return format_text("op::store({} + {}, {});", array(access), offset, stored);
  }

  std::string widen(std::string_view function, const Instruction& instruction) const {
    if (instruction.type.lanes == 1) return operand(instruction, 0);
    return format_text("op::{}<{}>({})", function, instruction.type.lanes, operand(instruction, 0));
  }

  std::string extract(const Instruction& instruction) const {
    std::string source = operand(instruction, 0);
    if (at(instruction.operands.at(0)).type.lanes == 1) return source;
    if (instruction.type.lanes == 1) return format_text("{}.lane[{}]", source, instruction.index);
    return format_text("op::extract<{}>({}, {})", instruction.type.lanes, source,
                       instruction.index);
  }

  std::string call(const Instruction& instruction) const {
    std::vector<std::string> arguments;
    for (const Id id : instruction.operands) arguments.push_back(value(id));
    return format_text("op::{}({})", function_name(instruction.opcode), join(arguments, ", "));
  }

  std::string expression(const Instruction& instruction) const {
    switch (instruction.opcode) {
      case Opcode::Thread: return "threadIdx.x";
      case Opcode::Splat: return widen("splat", instruction);
      case Opcode::Ramp: return widen("ramp", instruction);
      case Opcode::Extract: return extract(instruction);
      case Opcode::Convert:
        return format_text("op::convert<{}>({})", scalar_type(instruction.type.dtype),
                           operand(instruction, 0));
      case Opcode::Load:
      case Opcode::SharedLoad: return load(instruction);
      case Opcode::Read: return operand(instruction, 0);
      default: return call(instruction);
    }
  }

  void statement(Id id) {
    const Instruction& instruction = at(id);
    switch (instruction.opcode) {
      case Opcode::Literal:
      case Opcode::Parameter:
      case Opcode::Task: return;
      case Opcode::Store:
      case Opcode::SharedStore: return line(store(instruction));
      case Opcode::Variable:
        return line(format_text("{} {} = {};", type_name(instruction.type), value(id),
                                operand(instruction, 0)));
      case Opcode::Assign:
        return line(format_text("{} = {};", operand(instruction, 0), operand(instruction, 1)));
      case Opcode::For:
        if (instruction.index > 0) line(format_text("#pragma unroll {}", instruction.index));
        return block(format_text("for ({0} {1} = {2}; {1} < {3}; {1} += {4})",
                                 type_name(instruction.type), value(id), operand(instruction, 0),
                                 operand(instruction, 1), operand(instruction, 2)),
                     instruction.body);
      case Opcode::If:
        return block(format_text("if ({})", operand(instruction, 0)), instruction.body);
      case Opcode::Barrier: return line("__syncthreads();");
      default:
        return line(format_text("const {} {} = {};", type_name(instruction.type), value(id),
                                expression(instruction)));
    }
  }

  void block(const std::string& head, const std::vector<Id>& body) {
    line(head + " {");
    ++depth_;
    for (const Id id : body) statement(id);
    --depth_;
    line("}");
  }

  void line(std::string_view text) { text_.append(2 * depth_, ' ').append(text).push_back('\n'); }

  const loop::Kernel& kernel_;
  bool read_only_loads_;
  std::string text_;
  std::size_t depth_ = 1;
};

constexpr std::string_view kListBreak = ",\n    ";

// The part of an entry point that depends on its convention.
struct Prologue {
  std::string_view suffix;
  std::string parameters;
  std::string statements;  // They define `task` and each of the kernel's parameters.
};

Prologue prologue(const loop::Kernel& kernel, Convention convention, bool early) {
  std::vector<std::string> declarations;
  const std::string wait = format_text("{}  intrinsics::let_next_kernel_start();\n",
                                       early ? "  intrinsics::await_previous_kernel();\n" : "");
  std::string unpacking =
      early ? format_text("  op::prefetch_record(record, {});\n{}", kernel.parameters.size(), wait)
            : wait;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    declarations.push_back(parameter_type(parameter) + ' ' + parameter_name(parameter));
    unpacking += format_text("  const auto {} = op::argument<{}>(record, {});\n",
                             parameter_name(parameter), parameter_type(parameter), i);
  }
  const std::string own_task = "  const int task = blockIdx.x;\n";
  if (convention == Convention::ByValue) {
    return {"", join(declarations, kListBreak), own_task + wait};
  }
  if (convention == Convention::Record) {
    return {"_record", "const Word* record", own_task + unpacking};
  }
  if (convention == Convention::Bounded) {
    // A spare block leaves whole, so no barrier waits for it. Nor need it wait for the previous
    // kernel: that does not write the record, and block 0, which is never spare, does wait.
    return {"_bounded", "const Word* record",
            format_text("{}  if (task >= op::argument<int>(record, {})) return;\n{}", own_task,
                        kernel.parameters.size(), unpacking)};
  }
  return {"_instances", "const Word* records, const Assignment* blocks",
          format_text("  const auto [instance, task] = op::load(blocks + blockIdx.x);\n"
                      "  const Word* record = records + instance * {};\n{}",
                      kernel.parameters.size(), unpacking)};
}

}  // namespace

bool may_start_early(const loop::Kernel& kernel) {
  return !accesses_of(kernel, kernel.body).loads_input_after_store;
}

KernelSource emit_kernel(const loop::Kernel& kernel, Convention convention) {
  const bool early = may_start_early(kernel);
  const Prologue start = prologue(kernel, convention, early);
  const std::string entry =
      format_text("{}_{:.12}{}", kernel.name, to_string(loop::hash_of(kernel)), start.suffix);

  // The body is a function of its own so that __restrict__, which is untrue while the previous
  // kernel still runs, covers only what follows the wait.
  std::vector<std::string> declarations = {"int task"};
  std::vector<std::string> arguments = {"task"};
  for (const Parameter& parameter : kernel.parameters) {
    declarations.push_back(restricted_declaration(kernel, parameter));
    arguments.push_back(parameter_name(parameter));
  }
  std::string text = format_text("static WEFT_DEVICE void {}_body(\n    {}) {{\n{}}}\n\n", entry,
                                 join(declarations, kListBreak),
                                 BodyWriter(kernel, /*read_only_loads=*/!early).write());
  text += format_text(
      "extern \"C\" __global__ void __launch_bounds__({0}{5}) {1}(\n    {2}) {{\n"
      "{3}"
      "  {1}_body({4});\n"
      "}}\n",
      kernel.threads, entry, start.parameters, start.statements, join(arguments, ", "),
      kernel.few_tasks ? ", 1" : "");
  return {entry, std::move(text)};
}

std::string program_source(std::span<const KernelSource> kernels) {
  std::string source = "#include \"weft_device.cuh\"\n";
  for (const KernelSource& kernel : kernels) source.append("\n").append(kernel.text);
  return source;
}

}  // namespace weft::cuda
