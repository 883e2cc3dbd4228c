#include "frontend/io/named_files.h"

#include <algorithm>
#include <system_error>

#include "runtime/base/check.h"

namespace weft::io {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) fail("cannot open the file: {}", error.message());
  return real;
}

}  // namespace

fs::path file_named_by(const fs::path& owner, const std::string& name) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      name.find('\0') != std::string::npos) {
    fail("the path is outside the model's folder");
  }
  const fs::path folder = real_path(fs::absolute(owner).parent_path());
  fs::path real = real_path(folder / relative);
  const bool is_inside = std::ranges::mismatch(folder, real).in1 == folder.end();
  if (!is_inside && real.parent_path() != real_path(owner).parent_path())
    fail("the path is a link to a file outside the model's folder");
  return real;
}

}  // namespace weft::io
