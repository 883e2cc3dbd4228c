// A loaded program, and its kernels as the host compiler builds them.
#pragma once

#include <future>
#include <map>
#include <string>

#include "tests/sim/image.h"
#include "tests/sim/shim/host_interface.h"

namespace weft::sim {

class Module;

struct Function : Entry {
  Module* module = nullptr;
};

class Module {
 public:
  Module(int device, const void* image);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  int device() const { return device_; }
  const Function& function(const std::string& name) const;

  // Starts the host compiler in the background, unless it has been started. A module that is never
  // run is never built.
  void start_build();
  // Waits for the build.
  HostEntry host_entry(const Function& function);

 private:
  int device_;
  Image image_;
  std::map<std::string, Function> functions_;
  std::shared_future<void*> library_;
};

}  // namespace weft::sim
