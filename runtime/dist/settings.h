// The settings of a job with several ranks. They are defined with the others, in settings.cpp.
#pragma once

namespace weft::dist {

// How long a rank waits for the others.
double timeout_seconds();
void set_timeout_seconds(double seconds);

// Divides the default number of threads among `ranks` processes. A chosen number stays.
void share_processors(int ranks);

}  // namespace weft::dist
