// printing FILE PRECISION THRESHOLD EDGEITEMS LINEWIDTH SCI_MODE: prints each tensor in the file,
// after its name. SCI_MODE is True, False or None.
#include <weft/io.h>
#include <weft/print_options.h>

#include <iostream>
#include <string>

#include "tests/parity/worker.h"

WORKER(printing) {
  weft::PrintOptions options{std::stoll(args.at(1)), std::stoll(args.at(2)), std::stoll(args.at(3)),
                             std::stoll(args.at(4))};
  if (args.at(5) != "None") options.sci_mode = args[5] == "True";
  weft::set_printoptions(options);
  for (const auto& [name, tensor] : weft::io::load_safetensors(args[0]))
    std::cout << '#' << name << ':' << tensor;
}
