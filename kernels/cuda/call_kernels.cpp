#include "kernels/cuda/call_kernels.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "kernels/cuda/scalar_type.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/base/dump.h"
#include "runtime/base/hash.h"
#include "runtime/base/progress.h"
#include "runtime/cache/slot.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/per_device.h"
#include "runtime/types/number.h"

namespace weft::cuda {
namespace {

std::vector<DeviceHeader> headers_of_calls() {
  std::vector<DeviceHeader> headers(device_headers().begin(), device_headers().end());
  for (const DeviceHeader& file : call_sources()) {
    if (!std::string_view(file.name).ends_with(".cu")) headers.push_back(file);
  }
  return headers;
}

struct LoadedCallKernels {
  struct Module {
    CUmodule handle = nullptr;
    std::map<std::string, CUfunction> functions;
  };

  std::mutex mutex;
  std::map<std::string, Module> modules;
};

}  // namespace

CallSource::CallSource(std::string_view file, DType element) : file_(file) {
  with_type("Element", element).with_type("Real", compute_type(element));
}

CallSource CallSource::of_user(std::string_view name, std::string text) {
  CallSource source;
  source.file_ = format_text("{}-{}.cu", name, to_string(hash_text(text)));
  source.users_text_ = format_text("#line 1 \"{}\"\n", name) + std::move(text);
  return source;
}

CallSource& CallSource::with_type(std::string_view name, DType dtype) {
  const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
  definitions_ += format_text("using {} = {};\n", name, scalar_type(stored));
  return *this;
}

CallSource& CallSource::with_constant(std::string_view name, int value) {
  definitions_ += format_text("constexpr int {} = {};\n", name, value);
  return *this;
}

std::string CallSource::text() const {
  if (!users_text_.empty()) return "#include \"weft_device.cuh\"\n\n" + definitions_ + users_text_;
  const auto file = std::ranges::find(call_sources(), file_, &DeviceHeader::name);
  WEFT_ASSERT(file != call_sources().end());
  return format_text("#include \"weft_device.cuh\"\n\n{}\n{}", definitions_, file->text);
}

Compilation CallSource::compile(int architecture) const {
  return compile_source(text(), headers_of_calls(), architecture, Contraction::On,
                        users_text_.empty() ? Author::Weft : Author::User);
}

std::string CallSource::cached_cubin(int architecture) const {
  const std::string name = format_text("{}-{}", to_string(hash_text(definitions_)), file_);
  cache::Slot slot(cache::Kind::Cubin, {{"kernels", name}}, code_environment(architecture));
  if (std::optional<cache::Entry> entry = slot.find()) return std::move(entry->data);
  if (dumping()) {
    for (const DeviceHeader& header : headers_of_calls()) write_dump(header.name, header.text);
    write_dump(name, text());
  }
  Progress::report(format_text("compiling {}", file_));
  std::string cubin = compile(architecture).cubin;
  slot.store(cubin, {{"source", text()}});
  return cubin;
}

CUfunction CallSource::kernel(Context& context, const char* entry) const {
  auto& loaded =
      per_device<LoadedCallKernels>(context.device(), [] { return new LoadedCallKernels; });
  const std::scoped_lock lock(loaded.mutex);
  LoadedCallKernels::Module& module = loaded.modules[file_ + definitions_];
  if (const auto found = module.functions.find(entry); found != module.functions.end()) {
    return found->second;
  }
  const std::string cubin = module.handle == nullptr ? cached_cubin(context.architecture()) : "";
  context.make_current();
  return module.functions[entry] = with_room(context.device(), [&] {
           if (module.handle == nullptr) {
             CUmodule handle = nullptr;
             check(driver().cuModuleLoadData(&handle, cubin.data()), "load kernels");
             module.handle = handle;
           }
           CUfunction function = nullptr;
           check(driver().cuModuleGetFunction(&function, module.handle, entry), "find a kernel");
           return function;
         });
}

std::size_t WorkspaceLayout::add(std::int64_t elements, DType dtype) {
  return add_bytes(static_cast<std::size_t>(elements) * element_size(dtype));
}

std::size_t WorkspaceLayout::add_bytes(std::size_t bytes) {
  return std::exchange(bytes_, bytes_ + round_up(bytes, kBufferAlignment));
}

}  // namespace weft::cuda
