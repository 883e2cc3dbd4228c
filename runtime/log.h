// Weft's log, on standard error. `WEFT_LOG` or set_log_level() chooses how much is shown.
#pragma once

#include <string_view>

namespace weft {

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace weft
