// The real cuDNN checks the descriptors and makes the plans. This double notes what each descriptor
// was told, and runs a plan from those notes.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cuda/handles.h"
#include "runtime/types/number.h"
#include "tests/sim/convolution.h"
#include "tests/sim/doubles.h"
#include "tests/sim/fused_graph.h"
#include "tests/sim/handles.h"
#include "tests/sim/host_build.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"

namespace weft::sim {
namespace {

using kernels::ConvolutionKind;
using Name = cudnnBackendAttributeName_t;
using Note = FirstEngineNote::Note;
using Descriptor = cudnnBackendDescriptor_t;

const cuda::Cudnn& real() {
  static const cuda::Cudnn table = [] {
    load_planning_driver();
    return cuda::load_cudnn();
  }();
  return table;
}

// What an engine's notes say of it.
struct Traits {
  bool rounds_operands = false;  // It computes float32 operands in TF32 or less.
  bool spreads_errors = false;
  bool calls_cublaslt = false;
  bool compiles = false;
};

struct Notes {
  cudnnBackendDescriptorType_t type{};
  bool finalized = false;
  std::map<Name, std::vector<std::int64_t>> integers;  // Pointers and enumerators too.
  std::map<Name, double> reals;
  std::map<Name, std::vector<std::shared_ptr<const Notes>>> parts;
  // The operation graph that it is, or that it was made for.
  std::shared_ptr<const Notes> graph;
  // Of a configuration and its engine.
  std::optional<Note> planted;
  // Of a plan.
  Descriptor configuration = nullptr;
  std::int64_t workspace_bytes = 0;
  Traits traits;
  std::shared_ptr<void> kernels;  // Stands for its code, which goes when it does.

  const std::vector<std::int64_t>& list(Name name) const {
    require(integers.contains(name), "attribute {} is not set", static_cast<int>(name));
    return integers.at(name);
  }
  std::int64_t integer(Name name, std::int64_t otherwise) const {
    return integers.contains(name) ? integers.at(name).at(0) : otherwise;
  }
  double number(Name name, double otherwise) const {
    return reals.contains(name) ? reals.at(name) : otherwise;
  }
  const Notes& part(Name name) const {
    require(parts.contains(name) && parts.at(name).size() == 1,
            "attribute {} does not hold exactly one descriptor", static_cast<int>(name));
    return *parts.at(name)[0];
  }
};

struct Handle {
  int device = 0;
  CUstream stream = nullptr;
  bool busy = false;
};

struct Library {
  std::map<Descriptor, Notes> descriptors;
  Handles<cudnnHandle_t, Handle> handles{"cuDNN handle"};
};

Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

Notes& notes_of(Descriptor descriptor) {
  const auto found = library().descriptors.find(descriptor);
  require(found != library().descriptors.end(), "the descriptor was destroyed, or never created");
  return found->second;
}

template <typename Body>
cudnnStatus_t call(const char* name, Body body) {
  return library_call(name, CUDNN_STATUS_BAD_PARAM, [&] {
    body();
    return CUDNN_STATUS_SUCCESS;
  });
}

// Takes notes of a call that the real library has accepted.
template <typename Body>
cudnnStatus_t after(cudnnStatus_t status, const char* name, Body body) {
  return status == CUDNN_STATUS_SUCCESS ? call(name, body) : status;
}

template <typename T>
std::vector<std::int64_t> integers_at(const void* values, std::int64_t count) {
  std::vector<T> copy(count);
  std::memcpy(copy.data(), values, count * sizeof(T));
  return {copy.begin(), copy.end()};
}

void note_attribute(Notes& notes, Name name, cudnnBackendAttributeType_t type, std::int64_t count,
                    const void* values) {
  switch (type) {
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR:
      notes.integers[name] = integers_at<std::int64_t>(values, count);
      break;
    case CUDNN_TYPE_BOOLEAN: notes.integers[name] = integers_at<std::uint8_t>(values, count); break;
    case CUDNN_TYPE_POINTWISE_MODE:
    case CUDNN_TYPE_REDUCTION_OPERATOR_TYPE:
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_CONVOLUTION_MODE: notes.integers[name] = integers_at<int>(values, count); break;
    case CUDNN_TYPE_FLOAT: notes.reals[name] = *static_cast<const float*>(values); break;
    case CUDNN_TYPE_DOUBLE: notes.reals[name] = *static_cast<const double*>(values); break;
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      notes.parts[name].clear();
      for (const Descriptor part : std::span(static_cast<const Descriptor*>(values), count)) {
        notes.parts[name].push_back(std::make_shared<const Notes>(notes_of(part)));
        if (notes_of(part).graph) notes.graph = notes_of(part).graph;
        if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) notes.configuration = part;
      }
      break;
    default: break;
  }
}

// CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY, which older headers lack.
constexpr int kCublasltDependency = 4;

// The attribute that lists the note, and its value there.
std::pair<Name, int> spelling_of(Note note) {
  constexpr Name kNumerical = CUDNN_ATTR_ENGINE_NUMERICAL_NOTE;
  switch (note) {
    case Note::Winograd: return {kNumerical, CUDNN_NUMERICAL_NOTE_WINOGRAD};
    case Note::Fft: return {kNumerical, CUDNN_NUMERICAL_NOTE_FFT};
    case Note::ReducedPrecisionReduction:
      return {kNumerical, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
    case Note::CallsCublaslt: break;
  }
  return {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kCublasltDependency};
}

Traits traits_of(Descriptor configuration) {
  Descriptor engine = nullptr;
  real().cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  const std::unique_ptr<void, decltype(real().cudnnBackendDestroyDescriptor)> owner(
      engine, real().cudnnBackendDestroyDescriptor);
  std::int64_t count = 0;
  require(real().cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                          &engine) == CUDNN_STATUS_SUCCESS,
          "cannot find the plan's engine");
  const auto read = [&](Name name, cudnnBackendAttributeType_t type) {
    int values[32];
    require(real().cudnnBackendGetAttribute(engine, name, type, std::ssize(values), &count,
                                            values) == CUDNN_STATUS_SUCCESS,
            "cannot read the engine's notes");
    std::set<int> found(values, values + count);
    const std::optional<Note> planted = notes_of(configuration).planted;
    if (planted && spelling_of(*planted).first == name) found.insert(spelling_of(*planted).second);
    return found;
  };
  const std::set<int> notes = read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
  const std::set<int> behaviours = read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  return {.rounds_operands = notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ||
                             notes.contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
                             notes.contains(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION),
          .spreads_errors = notes.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
                            notes.contains(CUDNN_NUMERICAL_NOTE_FFT),
          .calls_cublaslt = behaviours.contains(kCublasltDependency),
          .compiles = behaviours.contains(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)};
}

void note_finalized(Descriptor descriptor) {
  Notes& notes = notes_of(descriptor);
  notes.finalized = true;
  if (notes.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    notes.graph = std::make_shared<const Notes>(notes);
  }
  if (notes.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return;
  forbid_during_capture("the building of a plan");
  std::int64_t count = 0;
  real().cudnnBackendGetAttribute(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                  CUDNN_TYPE_INT64, 1, &count, &notes.workspace_bytes);
  notes.traits = traits_of(notes.configuration);
  notes.kernels = std::make_shared<char>();
}

// Whether the plan is of a convolution, and not of a fused graph, which has a matmul.
bool is_convolution(const Notes& plan) {
  return plan.graph &&
         std::ranges::none_of(plan.graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS),
                              [](const auto& operation) {
                                return operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
                              });
}

// Where one kind of operation keeps its parts.
struct OperationNames {
  ConvolutionKind kind;
  Name x, w, y, window, alpha, beta;
};

OperationNames names_of(cudnnBackendDescriptorType_t type) {
#define WEFT_NAMES(kind, prefix, x, w, y)                                                \
  {                                                                                      \
    ConvolutionKind::kind, prefix##_##x, prefix##_##w, prefix##_##y, prefix##_CONV_DESC, \
        prefix##_ALPHA, prefix##_BETA                                                    \
  }
  switch (type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return WEFT_NAMES(Forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return WEFT_NAMES(DataGradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return WEFT_NAMES(WeightGradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY);
    default:
      violate(CUDA_ERROR_NOT_SUPPORTED, "operation {} is not simulated", static_cast<int>(type));
  }
#undef WEFT_NAMES
}

DType dtype_of(std::int64_t type) {
  switch (type) {
    case CUDNN_DATA_BOOLEAN: return DType::Bool;
    case CUDNN_DATA_INT32: return DType::Int32;
    case CUDNN_DATA_HALF: return DType::Float16;
    case CUDNN_DATA_BFLOAT16: return DType::BFloat16;
    case CUDNN_DATA_FLOAT: return DType::Float32;
    case CUDNN_DATA_DOUBLE: return DType::Float64;
    default: violate(CUDA_ERROR_NOT_SUPPORTED, "data type {} is not simulated", type);
  }
}

std::int64_t id_of(const Notes& tensor) { return tensor.list(CUDNN_ATTR_TENSOR_UNIQUE_ID).at(0); }

Strided form_of(const Notes& tensor) {
  return {dtype_of(tensor.list(CUDNN_ATTR_TENSOR_DATA_TYPE).at(0)),
          tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.list(CUDNN_ATTR_TENSOR_STRIDES)};
}

Address address_of(const Notes& tensor, const Notes& pack) {
  const auto& ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::ranges::find(ids, id_of(tensor));
  require(found != ids.end(), "the variant pack lacks tensor {}", id_of(tensor));
  return static_cast<Address>(
      pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - ids.begin()));
}

Strided operand_of(const Notes& tensor, const Notes& pack) {
  const std::int64_t id = id_of(tensor);
  Strided operand = form_of(tensor);
  operand.address = address_of(tensor, pack);
  const std::int64_t alignment = tensor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1);
  require(operand.address % alignment == 0,
          "misaligned: tensor {} is at {:#x}, but declares an alignment of {}", id, operand.address,
          alignment);
  require_allocated(current_device(), operand.address, operand.bytes());
  return operand;
}

Convolution convolution_of(const Notes& plan, const Notes& pack) {
  const auto& operations = plan.graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Notes& operation = *operations.at(0);
  const OperationNames names = names_of(operation.type);
  const Notes& window = operation.part(names.window);
  const Notes* result = &operation.part(names.y);
  std::vector<Strided> terms;
  bool rectifies = false;
  for (const auto& next : std::span(operations).subspan(1)) {
    const std::int64_t mode = next->part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                                  .list(CUDNN_ATTR_POINTWISE_MODE)
                                  .at(0);
    require(id_of(next->part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)) == id_of(*result) &&
                !rectifies && (mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_RELU_FWD),
            "that operation is not simulated after a convolution");
    rectifies = mode == CUDNN_POINTWISE_RELU_FWD;
    if (!rectifies)
      terms.push_back(operand_of(next->part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack));
    result = &next->part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  return {.kind = names.kind,
          .x = operand_of(operation.part(names.x), pack),
          .w = operand_of(operation.part(names.w), pack),
          .y = operand_of(*result, pack),
          .stride = window.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
          .padding = window.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
          .dilation = window.list(CUDNN_ATTR_CONVOLUTION_DILATIONS),
          .flipped = window.list(CUDNN_ATTR_CONVOLUTION_CONV_MODE).at(0) == CUDNN_CONVOLUTION,
          .tf32 = plan.traits.rounds_operands,
          .spreads_errors = plan.traits.spreads_errors,
          .alpha = operation.number(names.alpha, 1) * error_factor(WrongResults::Library::Cudnn),
          .beta = operation.number(names.beta, 0),
          .terms = terms,
          .rectifies = rectifies};
}

FusedTensor fused_tensor_of(const Notes& tensor, const Notes& pack) {
  FusedTensor made{id_of(tensor), form_of(tensor)};
  if (tensor.integer(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 0) != 0) {
    const Address address = address_of(tensor, pack);
    require(!is_device_address(address), "tensor {} is passed by value, but is on the device",
            made.id);
    made.number = as_real(load_element(made.form.dtype, cuda::device_pointer(address), 0));
  } else if (tensor.integer(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 0) == 0) {
    made.form = operand_of(tensor, pack);
  }
  return made;
}

FusedOperation fused_operation_of(const Notes& operation, const Notes& pack) {
  FusedOperation made{operation.type};
  const auto connect = [&](std::initializer_list<Name> operands, Name result) {
    for (const Name name : operands) {
      if (!operation.parts.contains(name)) continue;
      made.operands.push_back(fused_tensor_of(operation.part(name), pack));
    }
    made.result = fused_tensor_of(operation.part(result), pack);
  };
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: {
      const Notes& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
      made.mode = function.list(CUDNN_ATTR_POINTWISE_MODE).at(0);
      made.axis = function.integer(CUDNN_ATTR_POINTWISE_AXIS, -1);
      connect({CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
               CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
              CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
      break;
    }
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      connect({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
              CUDNN_ATTR_OPERATION_MATMUL_CDESC);
      break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      made.mode = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                      .list(CUDNN_ATTR_REDUCTION_OPERATOR)
                      .at(0);
      connect({CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
      break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      connect({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
      break;
    default:
      violate(CUDA_ERROR_NOT_SUPPORTED, "operation {} is not simulated in a fused graph",
              static_cast<int>(operation.type));
  }
  return made;
}

// The plan's arithmetic, on tensors that must be clear of the workspace.
Operation work_of(const Notes& plan, const Notes& pack, Address workspace) {
  const std::size_t workspace_bytes = plan.workspace_bytes;
  if (is_convolution(plan)) {
    const Convolution c = convolution_of(plan, pack);
    const Strided& result = c.result();
    require_disjoint(&result == &c.x ? c.y : c.x, &result == &c.w ? c.y : c.w, result, workspace,
                     workspace_bytes);
    return {.kind = Operation::Kind::Convolution,
            .name = "a cuDNN convolution",
            .run = [c](const Actor& actor) { compute(c, actor); }};
  }
  FusedGraph graph{.error_factor = error_factor(WrongResults::Library::Cudnn)};
  for (const auto& operation : plan.graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    graph.operations.push_back(fused_operation_of(*operation, pack));
  }
  require_sound_memory(graph, workspace, workspace_bytes);
  require_whole_bias(graph);
  return {.kind = Operation::Kind::FusedGraph,
          .name = "a fused graph of cuDNN's",
          .run = [graph](const Actor& actor) { compute(graph, actor); }};
}

void execute(const Handle& handle, const Notes& plan, const Notes& pack) {
  require_current(handle.device, "the cuDNN handle");
  require(plan.finalized && pack.finalized, "the plan or the variant pack is not finalized");
  require(plan.graph != nullptr, "the plan has no operation graph");
  const Address workspace = pack.integer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 0);
  const std::size_t workspace_bytes = plan.workspace_bytes;
  Operation work = work_of(plan, pack, workspace);
  if (workspace_bytes > 0) {
    require(workspace % 16 == 0, "misaligned: the workspace is at {:#x}", workspace);
    require_allocated(handle.device, workspace, workspace_bytes);
  }
  const std::weak_ptr<void> kernels = plan.kernels;
  const bool calls_cublaslt = plan.traits.calls_cublaslt;
  work.run = [=, arithmetic = std::move(work.run)](const Actor& actor) {
    require(!kernels.expired(), "the plan has been destroyed");
    if (calls_cublaslt) require_sound_cublaslt(actor.device);
    scribble(actor, workspace, workspace_bytes);
    arithmetic(actor);
  };
  submit(handle.stream, std::move(work));
}

// Lets go of the lock half-way, so that another thread that uses the handle meanwhile is seen.
cudnnStatus_t execute_alone(cudnnHandle_t handle, Descriptor plan, Descriptor pack) {
  const cudnnStatus_t entered = call("cudnnBackendExecute", [&] {
    require(!std::exchange(library().handles[handle].busy, true),
            "two threads use one handle at once");
  });
  std::this_thread::yield();
  return after(entered, "cudnnBackendExecute", [&] {
    library().handles[handle].busy = false;
    execute(library().handles[handle], notes_of(plan), notes_of(pack));
  });
}

std::atomic<bool> swap_next_strides = false;

cudnnStatus_t set_attribute(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type,
                            std::int64_t count, const void* values) {
  std::vector<std::int64_t> swapped;
  if (name == CUDNN_ATTR_TENSOR_STRIDES && swap_next_strides.exchange(false)) {
    swapped = integers_at<std::int64_t>(values, count);
    std::swap(swapped.at(count - 1), swapped.at(count - 2));
    values = swapped.data();
  }
  return after(real().cudnnBackendSetAttribute(descriptor, name, type, count, values),
               "cudnnBackendSetAttribute",
               [&] { note_attribute(notes_of(descriptor), name, type, count, values); });
}

cudnnStatus_t get_attribute(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type,
                            std::int64_t room, std::int64_t* count, void* values) {
  const cudnnStatus_t status =
      real().cudnnBackendGetAttribute(descriptor, name, type, room, count, values);
  if (values == nullptr || count == nullptr) return status;
  return after(status, "cudnnBackendGetAttribute", [&] {
    const Notes& notes = notes_of(descriptor);
    if (notes.planted && spelling_of(*notes.planted).first == name && *count < room) {
      static_cast<int*>(values)[(*count)++] = spelling_of(*notes.planted).second;
    }
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) return;
    const std::span parts(static_cast<Descriptor*>(values), std::min(room, *count));
    for (const Descriptor part : parts) notes_of(part).graph = notes.graph;
    if (parts.empty()) return;
    notes_of(parts[0]).planted =
        name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? state().first_engine_note : notes.planted;
  });
}

// A plan may load kernels of its own. A convolution's engines that compile one are refused, since
// that takes a second and its double would compute the same.
cudnnStatus_t finalize(Descriptor descriptor) {
  cudnnStatus_t refusal = CUDNN_STATUS_SUCCESS;
  const cudnnStatus_t known = call("cudnnBackendFinalize", [&] {
    const Notes& notes = notes_of(descriptor);
    if (notes.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return;
    if (is_full(current_device())) {
      refusal = CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    } else if (is_convolution(notes) && traits_of(notes.configuration).compiles) {
      refusal = CUDNN_STATUS_NOT_SUPPORTED;
    }
  });
  if (known != CUDNN_STATUS_SUCCESS) return known;
  if (refusal != CUDNN_STATUS_SUCCESS) return refusal;
  return after(real().cudnnBackendFinalize(descriptor), "cudnnBackendFinalize",
               [&] { note_finalized(descriptor); });
}

void add_descriptors(cuda::Cudnn& table) {
  table.cudnnBackendCreateDescriptor = [](cudnnBackendDescriptorType_t type, Descriptor* made) {
    return after(real().cudnnBackendCreateDescriptor(type, made), "cudnnBackendCreateDescriptor",
                 [&] { library().descriptors[*made] = {.type = type}; });
  };
  table.cudnnBackendDestroyDescriptor = [](Descriptor descriptor) {
    return call("cudnnBackendDestroyDescriptor", [&] {
      notes_of(descriptor);
      library().descriptors.erase(descriptor);
      real().cudnnBackendDestroyDescriptor(descriptor);
    });
  };
  table.cudnnBackendSetAttribute = set_attribute;
  table.cudnnBackendGetAttribute = get_attribute;
  table.cudnnBackendFinalize = finalize;
}

}  // namespace

void swap_next_cudnn_strides() { swap_next_strides = true; }

cuda::Cudnn simulated_cudnn() {
  cuda::Cudnn table;
#define WEFT_FORWARD(name) table.name = [](auto... arguments) { return real().name(arguments...); };
  WEFT_CUDNN_FUNCTIONS(WEFT_FORWARD)
#undef WEFT_FORWARD
  add_descriptors(table);
  table.cudnnCreate = [](cudnnHandle_t* handle) {
    real();
    return call("cudnnCreate", [&] {
      forbid_during_capture("the making of a handle");
      *handle = library().handles.add({.device = current_device()});
    });
  };
  table.cudnnSetStream = [](cudnnHandle_t handle, cudaStream_t stream) {
    return call("cudnnSetStream", [&] { library().handles[handle].stream = stream; });
  };
  table.cudnnBackendExecute = execute_alone;
  return table;
}

}  // namespace weft::sim
