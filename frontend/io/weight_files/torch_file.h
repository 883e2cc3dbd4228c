// The files that torch.save writes. A tensor's name is the keys and positions that lead to it
// through dicts, lists and tuples, joined by dots. Errors say only the cause.
#pragma once

#include <map>
#include <string>

#include "frontend/io/source.h"
#include "frontend/io/weight_files/stored_tensors.h"

namespace weft::io {

// The format of PyTorch 1.6 and later is a zip archive of these `files`.
bool is_torch_archive(const std::map<std::string, Source>& files);
StoredTensors list_torch_archive(const std::map<std::string, Source>& files);

// The format before that is a run of pickles, and then the storages.
StoredTensors list_legacy_torch_file(const Source& file);

}  // namespace weft::io
