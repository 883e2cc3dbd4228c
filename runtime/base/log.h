// Weft's log, on standard error. `WEFT_LOG` or set_log_level() chooses how much is shown.
#pragma once

#include <string_view>

namespace weft {

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

// A short line that the next one, or a message, replaces. It shows only where warnings do, and
// only on a terminal.
void show_status(std::string_view line);
void clear_status();

}  // namespace weft
