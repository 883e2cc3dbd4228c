// TensorBoard's `Event` messages, encoded, and each with the present time. The fields are those of
// event.proto and summary.proto in tensorboard/compat/proto.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "frontend/io/tensorboard/picture.h"

namespace weft::io::tensorboard {

// The first event of every file.
std::string version_event();
// Says that the run starts again at `step`.
std::string start_event(std::int64_t step);

// `tag` is UTF-8, or else a reader refuses the event.
std::string scalar_event(std::string_view tag, float value, std::int64_t step);
std::string image_event(std::string_view tag, const Picture& picture, std::int64_t step);

}  // namespace weft::io::tensorboard
