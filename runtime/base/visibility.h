#pragma once

// For a class that an installed header names without defining it, which would export its members.
// Clang lets no later declaration change a class's visibility, so a build by it does export them.
#ifdef __clang__
#define WEFT_INTERNAL
#else
#define WEFT_INTERNAL [[gnu::visibility("hidden")]]
#endif
