// Runs an ONNX model, in a program that exports a function of another protobuf, or that with
// OWN_NEW has an operator new whose blocks no other operator delete can free.
#include <dlfcn.h>
#include <unistd.h>
#include <weft/from_host.h>
#include <weft/onnx.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#ifdef OWN_NEW
constexpr std::size_t kHeader = 16;
[[gnu::noinline]] void* operator new(std::size_t size) {
  return static_cast<char*>(std::calloc(1, kHeader + size)) + kHeader;
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block != nullptr) std::free(static_cast<char*>(block) - kHeader);
}
void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
// These sanitizers rule out the deep binding that keeps two protobufs apart.
#elif !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
namespace google::protobuf::io {
struct CodedInputStream {
  unsigned ReadTagFallback(unsigned first_byte);
};
unsigned CodedInputStream::ReadTagFallback(unsigned /*first_byte*/) { std::abort(); }
}  // namespace google::protobuf::io
#endif

int main() {
  namespace fs = std::filesystem;
  if (dlopen("libonnx.so", RTLD_LAZY | RTLD_NOLOAD) != nullptr) return 1;
  const fs::path path = fs::temp_directory_path() / ("weft-" + std::to_string(getpid()) + ".onnx");
  // The version, a graph with the node y = Neg(x), its input and its output, and the opset.
  std::ofstream(path) << "\10\12"
                         "\72\27"
                         "\12\13\12\1x\22\1y\42\3Neg"
                         "\132\3\12\1x"
                         "\142\3\12\1y"
                         "\102\2\20\22";
  const weft::io::OnnxModel model = weft::io::load_onnx(path);
  fs::remove(path);
  return model({weft::tensor(2.0)})[0].item<float>() == -2 ? 0 : 1;
}
