#include "runtime/base/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::string id_among_notes(const char* notes, const Segment& segment) {
  const auto aligned = [alignment = std::max<std::size_t>(segment.p_align, 4)](std::size_t offset) {
    return round_up(offset, alignment);
  };
  std::string id;
  for (std::size_t at = 0; at + sizeof(Note) <= segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const Note*>(notes + at);
    const std::string_view owner(notes + at + sizeof(Note), note.n_namesz);
    at = aligned(at + sizeof(Note) + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID &&
        owner == std::string_view(ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) {
      for (const unsigned char byte : std::string_view(notes + at, note.n_descsz)) {
        id += format_text("{:02x}", byte);
      }
    }
    at = aligned(at + note.n_descsz);
  }
  return id;
}

// Stops the walk over the loaded objects at the one that holds this function.
int read_own_id(dl_phdr_info* object, std::size_t /*size*/, void* id) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const std::uintptr_t here = reinterpret_cast<std::uintptr_t>(&read_own_id) - object->dlpi_addr;
  if (std::ranges::none_of(segments, [here](const Segment& segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      })) {
    return 0;
  }
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    *static_cast<std::string*>(id) +=
        id_among_notes(reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr), segment);
  }
  return 1;
}

}  // namespace

const std::string& build_id() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static const std::string* const id = [] {
    auto* found = new std::string;
    dl_iterate_phdr(read_own_id, found);
    return found;
  }();
  return *id;
}

}  // namespace weft
