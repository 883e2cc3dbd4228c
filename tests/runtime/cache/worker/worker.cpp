// cache_worker STEP[=VALUE]...: takes the steps in order, and prints their results and then what
// it asked of the cache.
#include <dlfcn.h>
#include <oneapi/dnnl/dnnl_common.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft/cache.h>
#include <weft/weft.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "jit/executors.h"
#include "runtime/base/check.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/libraries.h"
#include "tests/sim/sim.h"

#include "tests/support/heap.h"
#endif

using namespace weft;

namespace {

Device device = Device::cpu();
// The library that claims to be a later version than it is.
const std::string_view kNewer = std::getenv("NEWER") == nullptr ? "" : std::getenv("NEWER");
std::atomic<int> writes_until_stop = -1;

template <typename Function>
Function* real(Function* /*stand_in*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void print(const Tensor& tensor) {
  std::cout << tensor.dtype();
  for (const double value : tensor.cpu().to_vector<double>()) {
    std::cout << format_text(" {:.4g}", value);
  }
  std::cout << ';';
}

void add(Scalar k) {
  print(jit([k](const Tensor& x) { return x + k; })(tensor({2}).to(DType::Int32).to(device)));
}

void widen(DType dtype) {
  const auto f = jit([](const Tensor& x) { return x.to(DType::Float32) * 2 + 1; });
  print(f(tensor({-3, 300}).to(dtype).to(device)));
}

Tensor apply_ops(const std::string& name, const Tensor& x) {
  if (name == "tanh_exp") return exp(tanh(x));
  if (name == "exp_tanh") return tanh(exp(x));
  return name == "relu" ? relu(x) : name == "tanh" ? tanh(x) : exp(x);
}

void jitted_ops(const std::string& name) {
  print(jit([&](const Tensor& x) { return apply_ops(name, x + x).sum(); })(
      tensor({1.F, 2.F}).to(device)));
}

void outputs(const std::string& which) {
  const auto f = jit([&](const Tensor& x) {
    const Tensor u = x * x;
    const Tensor v = u + x;
    return which == "both" ? std::vector{u, v} : std::vector{v};
  });
  for (const Tensor& result : f(tensor({2.0F, 3.0F}).to(device))) print(result);
}

// Has a convolution, a matmul with algorithms to time, an update and several kernels.
void step(std::int64_t batch) {
  const Tensor total = zeros({}).to(device);
  const auto f = jit([&](const Tensor& x, const Tensor& w, const Tensor& a) {
    total.add_(matmul(a, a).amax());
    return relu(conv2d(x, w)).mean();
  });
  const Tensor x = ones({batch, 16, 6, 6}).to(device);
  const Tensor w = ones({16, 16, 3, 3}).to(device);
  print(f(x, w, ones({48, 48}).to(device)));
  print(total);
}

// Runs the lengths from `first` to `last`, and prints the heap's size half way and at the end. With
// `own_programs`, an option of an op changes with them, so that no program can serve two.
void lengths(std::int64_t first, std::int64_t last, bool own_programs) {
  // Long enough for each of its programs to be worth keeping.
  const auto f = jit([&](Tensor x) {
    for (int i = 0; i < 12; ++i) x = x * 1 + 1;
    if (!own_programs) return x;
    return x * (avg_pool_1d(x.view({1, -1}), {.kernel_size = 1, .stride = x.size(0)})[0] / 17);
  });
  for (std::int64_t length = first; length <= last; ++length) {
    const std::vector<float> values(length, 5);
    const Tensor result = f(tensor(values).to(device));
    if (result.cpu().to_vector<float>() != std::vector<float>(length, 17)) fail("wrong result");
    if (length == first + 9) std::cout << "early_writes=" << cache_stats().writes << ' ';
    if (length != last && length != last / 2) continue;
    std::cout << (length == last ? "heap_at_end=" : "heap_half_way=") << weft::test::heap_bytes()
              << ' ';
  }
  std::cout << "programs=" << f.stats().programs << ' ';
}

#if WEFT_WITH_CUDA
void simulate() {
  sim::choose_device(/*simulate_by_default=*/true);
  set_tuning_enabled(true);
  device = Device::cuda();
  cuda::Overrides doubles = cuda::overrides();
  if (kNewer == "driver") {
    doubles.driver->cuDriverGetVersion = [](int* version) {
      return *version = 99'000, CUDA_SUCCESS;
    };
  } else if (kNewer == "nvrtc") {
    doubles.nvrtc->nvrtcVersion = [](int* major, int* minor) {
      return *major = *minor = 99, NVRTC_SUCCESS;
    };
  } else if (kNewer == "cudnn") {
    doubles.cudnn->cudnnGetVersion = [] { return std::size_t{990'000}; };
  } else if (kNewer == "cublaslt") {
    doubles.cublaslt->cublasLtGetVersion = [] { return std::size_t{990'000}; };
  }
  cuda::override_libraries(std::move(doubles));
}
#endif

void limit_files(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  if (setrlimit(RLIMIT_FSIZE, &limit) != 0) fail("cannot limit the size of files");
}

using Text = const std::string&;
const std::map<std::string, std::function<void(Text)>> kSteps = {
#if WEFT_WITH_CUDA
    {"simulate", [](Text) { simulate(); }},
#endif
    {"device", [](Text name) { device = Device(name); }},
    {"folder", set_cache_directory},
    {"strict", [](Text) { set_tf32_policy({.convolution = false}); }},
    {"stop_at_write", [](Text count) { writes_until_stop = std::stoi(count); }},
    {"limit_files", [](Text bytes) { limit_files(std::stoul(bytes)); }},
    {"become",
     [](Text user) {
       if (setuid(std::stoi(user)) != 0) fail("cannot change user");
     }},
    {"delete", [](Text folder) { std::filesystem::remove_all(folder); }},
    {"add", [](Text k) { k == "1" ? add(1) : add(1.0); }},
    {"widen", [](Text dtype) { widen(dtype == "int16" ? DType::Int16 : DType::Int32); }},
    {"outputs", outputs},
    {"jitted", jitted_ops},
    {"eager", [](Text name) { print(apply_ops(name, tensor({1.F, 2.F}).to(device))); }},
    {"step", [](Text batch) { step(std::stoi(batch)); }},
    {"own_lengths", [](Text last) { lengths(1, std::stoi(last), true); }},
    {"lengths", [](Text range) {
       lengths(std::stoi(range), std::stoi(range.substr(range.find('-') + 1)), false);
     }}};

}  // namespace

// These three stand in front of the libraries' own functions.

extern "C" int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  if (writes_until_stop-- == 0) {
    std::cout << "stopped=" << getpid() << std::endl;
    std::raise(SIGSTOP);
  }
  return real(renameat, "renameat")(from_folder, from, to_folder, to);
}

extern "C" void LLVMGetVersion(unsigned* major, unsigned* minor, unsigned* patch) {
  real(LLVMGetVersion, "LLVMGetVersion")(major, minor, patch);
  if (kNewer == "llvm") ++*patch;
}

extern "C" const dnnl_version_t* dnnl_version() {
  static const dnnl_version_t version = [] {
    dnnl_version_t installed = *real(dnnl_version, "dnnl_version")();
    if (kNewer == "onednn") ++installed.patch;
    return installed;
  }();
  return &version;
}

int main(int argc, char** argv) try {
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::size_t equals = word.find('=');
    kSteps.at(word.substr(0, equals))(word.substr(equals + 1));
  }
  const CacheStats stats = cache_stats();
  std::cout << format_text(" hits={} misses={} writes={} compiled={}\n", stats.hits, stats.misses,
                           stats.writes, compiler::kernels_compiled(device));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "cache_worker: " << error.what() << '\n';
  return 1;
}
