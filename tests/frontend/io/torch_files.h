// Writers of what torch.save and numpy.savez write, in pieces that a test can falsify.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace weft::test {

inline std::string little_endian(std::uint64_t value, std::size_t width) {
  return {reinterpret_cast<const char*>(&value), width};
}

// The floats 0, 1, 2 and so on.
inline std::string counting_floats(int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) {
    const auto value = static_cast<float>(i);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return bytes;
}

struct ZipFile {
  std::string name;
  std::string bytes;
  bool deflated = false;
  // The size to write in place of the true one.
  std::uint32_t claimed = 0;
};

inline std::string zip_of(const std::vector<ZipFile>& files) {
  std::string body;
  std::string directory;
  for (const auto& [name, bytes, deflated, claimed] : files) {
    const auto* data = reinterpret_cast<const Bytef*>(bytes.data());
    std::string stored = bytes;
    if (deflated) {
      uLongf size = compressBound(bytes.size());
      stored.resize(size);
      compress(reinterpret_cast<Bytef*>(stored.data()), &size, data, bytes.size());
      stored = stored.substr(2, size - 6);  // Without zlib's header and checksum.
    }
    const std::string fields =
        little_endian(20, 4) + little_endian(deflated ? 8 : 0, 6) +
        little_endian(crc32(0, data, bytes.size()), 4) + little_endian(stored.size(), 4) +
        little_endian(claimed != 0 ? claimed : bytes.size(), 4) + little_endian(name.size(), 4);
    directory.append("PK\1\2\24\3").append(fields).append(10, '\0');
    directory.append(little_endian(body.size(), 4)).append(name);
    body.append("PK\3\4").append(fields).append(name).append(stored);
  }
  return body + directory + "PK\5\6" + little_endian(0, 4) + little_endian(files.size(), 2) +
         little_endian(files.size(), 2) + little_endian(directory.size(), 4) +
         little_endian(body.size(), 6);
}

// Each gives the opcodes that push one object.
namespace pickled {

inline std::string integer(std::int64_t value) { return "\x8A\x08" + little_endian(value, 8); }
inline std::string text(const std::string& value) {
  return 'X' + little_endian(value.size(), 4) + value;
}
inline std::string global(const std::string& module, const std::string& name) {
  return 'c' + module + '\n' + name + '\n';
}
inline std::string tuple(const std::string& items) { return '(' + items + 't'; }
inline std::string call(const std::string& function, const std::string& arguments) {
  return function + tuple(arguments) + 'R';
}
inline std::string integers(const std::vector<std::int64_t>& values) {
  std::string items;
  for (const std::int64_t value : values) items += integer(value);
  return tuple(items);
}
inline std::string dict(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string items;
  for (const auto& [key, value] : entries) items += text(key) + value;
  return call(global("collections", "OrderedDict"), "") + '(' + items + 'u';
}

// The files below have one storage, "0", which holds 12 floats.
inline std::string view(const std::vector<std::int64_t>& shape,
                        const std::vector<std::int64_t>& strides, std::int64_t offset = 0,
                        const std::string& storage = "FloatStorage", const std::string& key = "0") {
  const std::string id =
      tuple(text("storage") + global("torch", storage) + text(key) + text("cuda:0") + integer(12));
  return call(global("torch._utils", "_rebuild_tensor_v2"),
              id + 'Q' + integer(offset) + integers(shape) + integers(strides) + '\x89' + dict({}));
}

inline std::string whole(const std::string& root) { return "\x80\2" + root + '.'; }

}  // namespace pickled

inline std::string torch_archive(const std::string& root) {
  return zip_of({{"net/data.pkl", pickled::whole(root)}, {"net/data/0", counting_floats(12)}});
}

inline std::string legacy_torch_file(const std::string& root) {
  using namespace pickled;
  return whole("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") + whole(integer(1001)) +
         whole("}") + whole(root) + whole(']' + text("0") + 'a') + little_endian(12, 8) +
         counting_floats(12);
}

}  // namespace weft::test
