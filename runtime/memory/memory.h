// Memory on any device.
#pragma once

#include <weft/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft {

// What allocations are aligned to: enough for any vector access and for cuBLASLt.
inline constexpr std::size_t kBufferAlignment = 256;

struct MemoryUse {
  std::size_t allocated = 0;       // Bytes in live buffers.
  std::size_t peak_allocated = 0;  // The most that `allocated` has been.
  std::size_t reserved = 0;        // Bytes taken from the system, cached blocks included.
};

// One device's memory. Thread-safe. A device does its work in the order that it was given, so a
// block may be freed, and handed out again, while work that uses it is still queued.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // Throws Error when the device is out of memory. `bytes` is not 0.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* data, std::size_t bytes) noexcept = 0;
  // Whether the system has `bytes` to give, if need be after the cache is emptied. allocate() may
  // take up to an eighth more than it is asked for. This counts towards no statistic.
  virtual bool has_room_for(std::size_t bytes) = 0;
  // Gives cached blocks back to the system.
  virtual void empty_cache() = 0;
  virtual MemoryUse use() const = 0;

  // The host's memory may be reused as soon as these return.
  virtual void copy_from_host(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_within(void* to, const void* from, std::size_t bytes) = 0;
  virtual void synchronize() = 0;
};

// Throws Error, saying why, when the device cannot be used.
DeviceMemory& memory_of(Device device);

// A block of one device's memory.
class Buffer {
 public:
  // Uninitialised memory.
  Buffer(Device device, std::size_t bytes);
  // The caller's memory, which Weft only reads. `owner`, if any, is kept as long as the buffer.
  Buffer(Device device, const void* data, std::size_t bytes, std::shared_ptr<const void> owner);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  bool borrowed() const { return memory_ == nullptr; }
  // Differs between any two buffers of a process, even those that get the same address.
  std::uint64_t serial() const { return serial_; }

 private:
  Device device_;
  DeviceMemory* memory_ = nullptr;
  void* data_ = nullptr;
  std::size_t bytes_;
  std::uint64_t serial_;
  std::shared_ptr<const void> owner_;
};

// A new buffer on `device` with the same bytes.
std::shared_ptr<Buffer> copy_buffer(const Buffer& from, Device device);

}  // namespace weft
