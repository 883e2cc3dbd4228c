// What only Weft itself does to the settings of <weft/settings.h>.
#pragma once

namespace weft {

// Divides the default number of threads among `ranks` processes. A chosen number stays.
void share_processors(int ranks);

}  // namespace weft
