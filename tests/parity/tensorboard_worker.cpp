// tensorboard DEVICE FILE FOLDER FIRST_STEP: logs each tensor in the file under its name, which is
// "scalar/..." or "DATAFORMATS/...". A scalar's elements go to the steps from FIRST_STEP on. Above
// step 0, the run resumes there.
#include <weft/io.h>
#include <weft/tensorboard.h>

#include <cstdint>
#include <string>

#include "tests/parity/worker.h"

WORKER(tensorboard) {
  namespace io = weft::io;
  const std::int64_t first = std::stoll(args.at(3));
  io::SummaryWriterOptions options;
  if (first > 0) options.purge_step = first;
  const io::SummaryWriter writer(args[2], options);
  for (const auto& [tag, tensor] :
       io::load_safetensors(args[1], {.device = weft::Device(args[0])})) {
    const std::string kind = tag.substr(0, tag.find('/'));
    if (kind != "scalar") {
      writer.add_image(tag, tensor, first, {.dataformats = kind});
      continue;
    }
    for (std::int64_t i = 0; i < tensor.numel(); ++i) writer.add_scalar(tag, tensor[i], first + i);
  }
}
