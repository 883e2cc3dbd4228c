// The command lives in the shared library. So it reaches internals that the library need not
// export, and it is the same build as users' programs, whose cache entries it must recognise.
#include "tools/entry.h"

int main(int argc, char** argv) { return weft::tools::run_command_line(argc, argv); }
