// The settings of a job with several ranks.
#pragma once

namespace weft::dist {

// How long a rank waits for the others.
double timeout_seconds();
void set_timeout_seconds(double seconds);

}  // namespace weft::dist
