// Says what a file is, when it is not what its reader expects.
#pragma once

#include <cstddef>
#include <string_view>

namespace weft {

// How much of a file's start the functions below want.
inline constexpr std::size_t kTellingBytes = 256;

// What to do about a file whose size is wrong.
inline constexpr std::string_view kFetchAgain = "if it was downloaded or copied, do that again";

// Throws, saying what the file is and what to do, if `start` shows what a failed download leaves:
// nothing, zeros, a pointer of Git LFS or git-annex, or a web page. `wanted` is what the file
// should be, as in "a .npy file".
void refuse_failed_download(std::string_view start, std::string_view wanted);

// The same, and also for text and for the formats that tensors come in. It is for a file that a
// reader of a binary format has already found not to be its own.
void refuse_other_kind(std::string_view start, std::string_view wanted);

}  // namespace weft
