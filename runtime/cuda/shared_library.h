#pragma once

#include <string>

namespace weft::cuda {

// One of NVIDIA's libraries. It is never closed: they register exit handlers and start threads.
class SharedLibrary {
 public:
  // Looks in the folders of WEFT_CUDA_LIBRARY_PATH, on the system's search path, under CUDA_HOME
  // and under /usr/local/cuda, in that order. Throws Error when none has a copy that loads.
  explicit SharedLibrary(std::string file_name);

  // Throws Error when the library lacks it.
  void* symbol(const char* name) const;

  // Loads a library that this one needs, from this one's folder if it is there.
  void open_sibling(const std::string& file_name) const;

 private:
  std::string file_name_;
  void* handle_;
};

}  // namespace weft::cuda
