// bench_ddp DEVICE THREADS: one rank of Weft's side, behind runner.h. See ranks.py.
#include <unistd.h>
#include <weft/dist.h>
#include <weft/weft.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>

#include "../steps/runner.h"
#include "../worker.h"

using namespace weft;

namespace {

bench::Workload resnet50(const std::string& /*name*/, const StateDict& weights, Device device) {
  const auto net = std::make_shared<models::ResNet>(models::resnet50());
  net->load_state_dict(weights);
  net->to(device);
  const dist::DistributedDataParallel ddp(*net);
  return {net, [ddp](const StateDict& batch) { return ddp(batch.at("input")); }};
}

// Rank 0 gives each answer, once every rank has one.
class JointAnswers : public std::stringbuf {
  int sync() override {
    dist::barrier();
    if (dist::rank() == 0) std::cout << str() << std::flush;
    str("");
    return 0;
  }
};

void serve_rank(Device device) {
  set_best_device(device);
  if (dist::rank() > 0) std::filesystem::current_path("rank" + std::to_string(dist::rank()));
  std::ofstream("Weft.pid") << getpid();
  JointAnswers answers;
  std::ostream out(&answers);
  out.exceptions(std::ios::badbit);
  bench::serve(dist::device(), resnet50, std::cin, out);
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve_rank); }
