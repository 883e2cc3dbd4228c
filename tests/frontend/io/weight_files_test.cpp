// load_weights on files that are written here. `./dev parity files` has PyTorch and NumPy write
// them.
#include <weft/io.h>
#include <weft/nn.h>
#include <weft/ops.h>

#include "tests/frontend/io/files.h"
#include "tests/frontend/io/torch_files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
namespace pickled = test::pickled;
using pickled::dict;
using pickled::view;
using testing::ElementsAre;
using testing::Key;

class WeightFiles : public FileTest {
 protected:
  static void refused(const fs::path& path, const std::string& cause) {
    expect_refusal([](const fs::path& each) { io::load_weights(each); }, path, cause);
  }

  void refused_in_both_formats(const std::string& root, const std::string& cause) const {
    refused(write("new.pt", test::torch_archive(root)), cause);
    refused(write("old.pt", test::legacy_torch_file(root)), cause);
  }

  std::string npy_of(const Tensor& tensor) const {
    io::save_npy(folder_ / "array.npy", tensor);
    return read(folder_ / "array.npy");
  }
};

TEST_F(WeightFiles, FromPyTorchHaveNestedNamesAndAnyStrides) {
  const std::string parameter =
      pickled::call(pickled::global("torch._utils", "_rebuild_parameter"), view({2, 2}, {1, 2}, 8));
  const std::string root =
      dict({{"epoch", pickled::integer(3)},
            {"net", dict({{"gaps", view({2, 2}, {6, 2}, 1)},
                          {"repeats", view({2, 2}, {0, 1}, 4)},
                          {"tied", view({2, 2}, {1, 2}, 8)},
                          {"transposed", parameter}})},
            {"rest", pickled::tuple(view({}, {}, 11) + view({0, 3}, {3, 1}, 99))}});
  for (const std::string& bytes : {test::torch_archive(root), test::legacy_torch_file(root)}) {
    const fs::path path = write("any name", bytes);
    const StateDict state = io::load_weights(path);
    ASSERT_EQ(state.size(), 6);
    EXPECT_THAT(state.at("net.gaps").to_vector<float>(), ElementsAre(1, 3, 7, 9));
    EXPECT_THAT(state.at("net.repeats").to_vector<float>(), ElementsAre(4, 5, 4, 5));
    EXPECT_THAT(state.at("net.transposed").to_vector<float>(), ElementsAre(8, 10, 9, 11));
    EXPECT_TRUE(state.at("net.tied").is_alias_of(state.at("net.transposed")));
    EXPECT_EQ(state.at("rest.0").item<float>(), 11);
    EXPECT_EQ(state.at("rest.1").shape(), Shape({0, 3}));
    EXPECT_THAT(io::load_weights(path, {.prefix = "rest."}), ElementsAre(Key("0"), Key("1")));
    expect_refusal([](const fs::path& each) { io::load_weights(each, {.prefix = "model."}); }, path,
                   "no tensor's name starts with 'model.'");
  }
}

TEST_F(WeightFiles, RunNothing) {
  const fs::path trace = folder_ / "ran";
  const std::string command =
      pickled::call(pickled::global("os", "system"), pickled::text("touch " + trace.string()));
  refused(write("a.pt", test::torch_archive(command)), "\"os.system\", which is never run");
  const std::string mixed = dict({{"args", command}, {"w", view({2}, {1})}});
  EXPECT_THAT(io::load_weights(write("b.pt", test::torch_archive(mixed))), ElementsAre(Key("w")));
  EXPECT_FALSE(fs::exists(trace));
}

TEST_F(WeightFiles, ThatAreInconsistentAreRefused) {
  const std::string good = view({2}, {1});
  refused_in_both_formats(view({13}, {1}), "passes the end of its storage");
  refused_in_both_formats(view({2}, {1}, 11), "passes the end of its storage");
  refused_in_both_formats(view({2}, {1}, 1LL << 62), "passes the end of its storage");
  refused_in_both_formats(view({3}, {1LL << 62}), "strides");
  refused_in_both_formats(view({2}, {-1}, 5), "is -1");
  refused_in_both_formats(view({2, 2}, {1}), "but the strides [1]");
  refused_in_both_formats(dict({{"a.b", good}, {"a", dict({{"b", good}})}}), "named 'a.b'");
  refused_in_both_formats(good + "h\7", "refers to no object");
  refused_in_both_formats("R", "lacks its operands");
  refused(write("a.pt", test::torch_archive(view({2}, {1}, 0, "FloatStorage", "../1"))), "missing");
  refused(write("a.zip", test::zip_of({{"notes.txt", "text"}})), "no data.pkl and no .npy");

  std::string changed = test::torch_archive(view({12}, {1}));
  changed[changed.find(test::counting_floats(12))] ^= 1;
  refused(write("a.pt", changed), "CRC");
}

TEST_F(WeightFiles, ThatAreCyclicOrAbsurdlyLargeAreRefused) {
  const std::string good = view({2}, {1});
  refused_in_both_formats("]q\1" + good + "ah\1a", "is cyclic");
  refused_in_both_formats(good + std::string(100'000, '\x85'), "nests too deeply");
  refused_in_both_formats(view({1LL << 40}, {0}), "too large");
  refused_in_both_formats(view({1LL << 40, 1LL << 40}, {0, 0}), "too large");
  refused_in_both_formats("Nr\xFF\xFF\xFF\x7F", "numbers more objects");
  refused(write("a.pt", test::torch_archive(std::string(2'000'001, 'N'))), "too large");
  // Each tuple holds the one before it twice.
  std::string doubling;
  for (int i = 0; i < 50; ++i) doubling += "2\x86";
  refused(write("a.pt", test::torch_archive(')' + doubling)), "too large");
  refused(write("a.pt", test::torch_archive(good + doubling)), "too large");

  const std::string array = npy_of(zeros({1000}));
  refused(write("a.npz", test::zip_of({{"a.npy", array, true, 4'000'000'000}})), "claims");
  expect_refusal([](const fs::path& path) { io::load_weights(path, {.max_bytes = 3999}); },
                 write("a.npz", test::zip_of({{"a.npy", array, true}})), "take 4000 bytes");
}

TEST_F(WeightFiles, ThatAreCutAnywhereAreRefused) {
  const std::string root = dict({{"w", view({12}, {1})}});
  for (const std::string& bytes : {test::torch_archive(root), test::legacy_torch_file(root),
                                   test::zip_of({{"a.npy", npy_of(ones({2}))}})}) {
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      refused(write("cut", bytes.substr(0, size)), "truncated");
    }
  }
}

TEST_F(WeightFiles, FromNumPyMayBeCompressed) {
  const StateDict state = io::load_weights(
      write("a.npz",
            test::zip_of({{"a.npy", npy_of(arange(3000)), true}, {"b/c.npy", npy_of(ones({2}))}})));
  EXPECT_EQ(state.at("a").to_vector<int>(), arange(3000).to_vector<int>());
  EXPECT_THAT(state.at("b/c").to_vector<float>(), ElementsAre(1, 1));
}

TEST_F(WeightFiles, MayHaveOtherDtypesUntilTheyAreNeeded) {
  const std::string weight = view({1, 2}, {2, 1}, 3);
  const std::string complex = view({1}, {1}, 0, "ComplexFloatStorage");
  const fs::path spare =
      write("a.pt", test::torch_archive(dict({{"weight", weight}, {"x", complex}})));
  nn::Linear net(2, 1);
  net.load_state_dict(io::load_weights(spare), {.strict = false});
  EXPECT_THAT(net.weight.to_vector<float>(), ElementsAre(3, 4));
  EXPECT_THAT(io::load_module(net, spare, {.strict = false}).unexpected_keys, ElementsAre("x"));

  const fs::path needed =
      write("b.pt", test::torch_archive(dict({{"weight", weight}, {"bias", complex}})));
  const std::string cause = "has the unsupported dtype complex64";
  expect_refusal([&](const fs::path& path) { io::load_module(net, path); }, needed, cause);
  expect_refusal([&](const fs::path& path) { net.load_state_dict(io::load_weights(path)); }, needed,
                 cause);
}

TEST_F(WeightFiles, NeedOnlyOneNameOfATiedTensor) {
  nn::Linear first(2, 2, {.bias = false});
  nn::Linear second(2, 2, {.bias = false});
  second.weight = first.weight;
  nn::Sequential net(std::move(first), std::move(second));
  net.load_state_dict(io::load_weights(
      write("a.bin", test::torch_archive(dict({{"0.weight", view({2, 2}, {2, 1})}})))));
  EXPECT_THAT(net.state_dict().at("1.weight").to_vector<float>(), ElementsAre(0, 1, 2, 3));
}

TEST_F(WeightFiles, AreFoundInAFolder) {
  refused(folder_, "the folder has no .safetensors");
  write("a.pth", test::torch_archive(dict({{"a", view({2}, {1})}})));
  EXPECT_THAT(io::load_weights(folder_), ElementsAre(Key("a")));
  write("b.bin", test::legacy_torch_file(dict({{"b", view({2}, {1})}})));
  refused(folder_, "name one of a.pth, b.bin");
  write("x.index.json", R"({"metadata": {"a": [1]}, "weight_map": {"a": "a.pth", "b": "b.bin"}})");
  EXPECT_THAT(io::load_weights(folder_), ElementsAre(Key("a"), Key("b")));
  write("x.index.json", R"({"weight_map": {"c": "a.pth"}})");
  refused(folder_, "lacks 'c'");
  write("x.index.json", R"({"weight_map": {"c": "x.index.json"}})");
  refused(folder_, "not a file of weights");
}

TEST_F(WeightFiles, HaveTheirShardsBesideAnIndexThatIsReachedThroughALink) {
  fs::create_directories(folder_ / "run/logs");
  fs::create_directory_symlink("run/logs", folder_ / "link");
  write("run/index.json", R"({"weight_map": {"a": "shard"}})");
  io::save_safetensors(folder_ / "run/shard", {{"a", ones({1})}});
  io::save_safetensors(folder_ / "shard", {{"a", zeros({1})}});
  EXPECT_EQ(io::load_weights(folder_ / "link/../index.json").at("a").item<float>(), 1);
}

TEST_F(WeightFiles, MayBeLinksIntoACacheButNotElsewhere) {
  const fs::path snapshot = folder_ / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_directories(folder_ / "blobs");
  write("blobs/1", R"({"weight_map": {"a": "shard"}})");
  io::save_safetensors(folder_ / "blobs/2", {{"a", ones({1})}});
  fs::create_symlink("../../blobs/1", snapshot / "model.safetensors.index.json");
  fs::create_symlink("../../blobs/2", snapshot / "shard");
  EXPECT_THAT(io::load_weights(snapshot), ElementsAre(Key("a")));

  fs::rename(folder_ / "blobs/2", folder_ / "private");
  fs::remove(snapshot / "shard");
  fs::create_symlink("../../private", snapshot / "shard");
  refused(snapshot, "outside the model's folder");
}

}  // namespace
}  // namespace weft
