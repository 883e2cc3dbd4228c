// Weft's side. With arguments it times one case by itself: see kUsage. With none it answers each
// command with a line of numbers:
//   load CASE SEED         makes the model, whose calls each have a new size
//   fix CASE SEED CALL     makes the model, whose calls all have the input of that call, from 0
//   save COUNT             writes the files `weights` and `inputs`, for that many calls
//   time COUNT             makes the next calls, and gives the milliseconds of each
//   results FILE           makes the next call, and saves what the sides must agree on
//   programs               gives how many programs the function has compiled
//   explain                describes the last call on standard error
#include <weft/weft.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <memory>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "case.h"
#include "decoder.h"
#include "encoder.h"
#include "force_field.h"
#include "runner.h"

using namespace weft;
using namespace weft::bench;

namespace {

constexpr const char* kUsage = R"(usage: bench_sizes CASE [OPTION...]
  CASE          decode, decode-bfloat16, encoder-serve, encoder-train, forces-32, forces-2048
                or resnet
  --calls N     how many calls to time; by default 30
  --fixed CALL  gives every call the input of that call, counting from 1
  --seed S      draws other weights, sizes and inputs
  --cache       leaves the disk cache on
  --explain     then describes the last call
  --profile     then times each kernel over three more calls
WEFT_DEVICE and WEFT_NUM_THREADS choose the device and the threads.)";

// As in cases.py.
constexpr std::size_t kWarmUps = 9;

// A size is an image's [height, width].
Case resnet_case(Random& random) {
  constexpr Range kSides{160, 320};
  const auto net = std::make_shared<models::ResNet>(models::resnet18());
  const auto draw = [](const Shape& size, Random& source) {
    return StateDict{{"images", draw_reals({1, 3, size[0], size[1]}, source)}};
  };
  return {net, shuffled_sizes({kSides, kSides}, random), draw,
          [net](const Input& input) { return (*net)(input.tensors.at("images")); }};
}

Case make_case(const std::string& name, std::uint64_t seed) {
  manual_seed(seed);
  Random random(seed);
  if (name == "decode") return decoder::make_case(DType::Float32, random);
  if (name == "decode-bfloat16") return decoder::make_case(DType::BFloat16, random);
  if (name == "encoder-serve") return encoder::make_case(/*trains=*/false, random);
  if (name == "encoder-train") return encoder::make_case(/*trains=*/true, random);
  if (name == "forces-32") return force_field::make_case(32, random);
  if (name == "forces-2048") return force_field::make_case(2048, random);
  if (name == "resnet") return resnet_case(random);
  throw Error("unknown case " + name + '\n' + kUsage);
}

template <typename T>
T read(std::istream& in) {
  T value{};
  if (!(in >> value)) throw Error(std::string("an argument is missing or malformed\n") + kUsage);
  return value;
}

void answer(Runner& runner, const std::string& command) {
  if (command == "save") {
    runner.save_problem(read<std::size_t>(std::cin));
  } else if (command == "time") {
    for (const double ms : runner.time(read<std::size_t>(std::cin))) std::cout << ms << ' ';
  } else if (command == "results") {
    io::save_safetensors(read<std::string>(std::cin), runner.results());
  } else if (command == "programs") {
    std::cout << runner.jitted().stats().programs;
  } else if (command == "explain") {
    std::cerr << runner.jitted().explain() << '\n';
  } else {
    throw Error("unknown command " + command);
  }
}

void serve() {
  std::optional<Runner> runner;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (command == "load" || command == "fix") {
      const auto name = read<std::string>(std::cin);
      const auto seed = read<std::uint64_t>(std::cin);
      std::optional<std::size_t> fixed;
      if (command == "fix") fixed = read<std::size_t>(std::cin);
      runner.emplace(make_case(name, seed), seed, fixed);
    } else {
      answer(runner.value(), command);
    }
  }
}

struct Options {
  std::string name;
  std::size_t calls = 30;
  std::optional<std::size_t> fixed;
  std::uint64_t seed = 0;
  bool cache = false;
  bool explain = false;
  bool profile = false;
};

Options parse(std::istream& words) {
  Options options{.name = read<std::string>(words)};
  for (std::string word; words >> word;) {
    if (word == "--calls") {
      options.calls = read<std::size_t>(words);
    } else if (word == "--fixed") {
      options.fixed = read<std::size_t>(words) - 1;
    } else if (word == "--seed") {
      options.seed = read<std::uint64_t>(words);
    } else if (word == "--cache") {
      options.cache = true;
    } else if (word == "--explain") {
      options.explain = true;
    } else if (word == "--profile") {
      options.profile = true;
    } else {
      throw Error("unknown option " + word + '\n' + kUsage);
    }
  }
  return options;
}

void run_alone(const Options& options) {
  // The inputs of so many calls are made together, so that most calls find the threads awake.
  constexpr std::size_t kCallsInARow = 50;
  constexpr std::size_t kProfiledCalls = 3;
  // What an earlier run left on disk would spare this one its new sizes.
  if (!options.cache) set_cache_enabled(false);
  Runner runner(make_case(options.name, options.seed), options.seed, options.fixed);
  std::cout << std::fixed << std::setprecision(3) << " call  size                  ms\n";
  std::vector<double> counted;
  for (std::size_t call = 0; call < options.calls;) {
    for (const double ms : runner.time(std::min(kCallsInARow, options.calls - call))) {
      std::cout << std::setw(5) << call + 1 << "  " << std::left << std::setw(12)
                << to_string(runner.size_of(call)) << std::right << std::setw(12) << ms << '\n';
      if (++call > kWarmUps) counted.push_back(ms);
    }
  }
  if (!counted.empty()) {
    std::ranges::sort(counted);
    const double sum = std::accumulate(counted.begin(), counted.end(), 0.0);
    std::cout << "From call " << kWarmUps + 1 << ": mean "
              << sum / static_cast<double>(counted.size()) << " ms, median "
              << counted[counted.size() / 2] << " ms\n";
  }
  std::cout << "Programs: " << runner.jitted().stats().programs << '\n';
  if (options.explain) std::cout << runner.jitted().explain() << '\n';
  if (options.profile) {
    const profiler::Profile profile;
    runner.time(kProfiledCalls);
    std::cout << "Over " << kProfiledCalls << " more calls:\n" << profile.table();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::stringstream words;
  for (int i = 1; i < argc; ++i) words << argv[i] << ' ';
  argc == 1 ? serve() : run_alone(parse(words));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_sizes: " << error.what() << '\n';
  return 1;
}
