#include "tracer/text/saved_ir.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "tests/support/errors.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/text/round_trip.h"

namespace weft::ir {
namespace {

constexpr char kSample[] = R"(weft-ir 2

program {device="cuda:1", tf32_convolution=false, tf32_matmul=true, generic_sizes=true, repeated=false}
graph(%0: float32[2, 3] layout [1, 0], %1: float64[] number, %2: float32[3]) {
  %3: float32[3], %4: float32[3] = prim.moments(%0) {dims=[0]} from batch_norm
  %5: float32[3] = prim.add(%2, %3) from "my \"op\"\n"
  return %4, %5 updates %2
}
)";

std::string reprinted(std::string_view text) {
  std::string out = saved_ir_header();
  for (const auto& [graph, signature] : parse_saved_ir(text)) out += to_string(graph, signature);
  return out;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  const std::size_t at = text.find(from);
  EXPECT_NE(at, std::string::npos) << from;
  return text.replace(at, from.size(), to);
}

Graph reparsed(const Graph& graph) { return parse_graph(to_string(graph), {}); }

TEST(SavedIr, KeepsTheSignatureAndTheOrigins) {
  const SavedProgram program = parse_saved_ir(kSample).at(0);
  const Signature& signature = program.signature;
  EXPECT_EQ(signature.device, Device::cuda(1));
  EXPECT_TRUE(!signature.tf32.convolution && signature.tf32.matmul);
  EXPECT_TRUE(signature.generic_sizes && !signature.repeated);
  EXPECT_EQ(signature.inputs, (std::vector<std::optional<Layout>>{Layout{{1, 0}}, std::nullopt,
                                                                  Layout::row_major(1)}));
  ASSERT_EQ(signature.updates.size(), 1);
  EXPECT_EQ(signature.updates[0].input, 2);
  EXPECT_EQ(signature.updates[0].output, 1);
  EXPECT_EQ(program.graph.nodes().at(1).origin, "my \"op\"\n");
  EXPECT_EQ(reprinted(kSample), kSample);
}

TEST(SavedIr, ReadsFilesAsEditorsSaveThem) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : std::string_view(kSample)) windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(reprinted(windows), kSample);
  EXPECT_EQ(reprinted(replaced(kSample, "  return", "\t# return %0 }\n\treturn") + "# end"),
            kSample);
  EXPECT_EQ(parse_saved_ir(kSample + std::string("program graph() { return }")).size(), 2);
}

TEST(SavedIr, TakesNamesDefaultsAndAttributesInAnyOrder) {
  EXPECT_EQ(reprinted("weft-ir 1 program graph(){%half:float32[]=prim.constant()"
                      "{shape=[],value=5e-1,dtype=float32}return %half}"),
            R"(weft-ir 2

program {device="cpu", tf32_convolution=true, tf32_matmul=false, generic_sizes=false, repeated=true}
graph() {
  %0: float32[] = prim.constant() {value=0.5, dtype=float32, shape=[]}
  return %0
}
)");
}

TEST(SavedIr, BodiesNeedVersion2AndNestToALimit) {
  const auto nested = [](int depth) {
    std::string graph = "graph(%x: float32[]) { return %x }";
    for (int i = 0; i < depth; ++i) {
      graph =
          "graph(%x: float32[]) { %y: float32[] = prim.loop(%x) {steps=2, carries=1, sequences=0, "
          "reverse=false, body=" +
          graph + "} return %y }";
    }
    return " program " + graph;
  };
  EXPECT_EQ(parse_saved_ir("weft-ir 2" + nested(16)).size(), 1);
  EXPECT_ERROR(parse_saved_ir("weft-ir 2" + nested(17)), "nest at most 16 deep");
  EXPECT_ERROR(parse_saved_ir("weft-ir 1" + nested(1)), "bodies need version 2");
}

TEST(SavedIr, KeepsEveryBitOfANumber) {
  using Limits = std::numeric_limits<double>;
  std::vector<Number> numbers = {0.0,
                                 1.0,
                                 1e22,
                                 Limits::infinity(),
                                 Limits::quiet_NaN(),
                                 Limits::signaling_NaN(),
                                 Limits::denorm_min(),
                                 Limits::max(),
                                 std::bit_cast<double>(0x7FF0'0000'0000'0001)};
  for (const Number& number : std::vector(numbers)) numbers.emplace_back(-std::get<double>(number));
  numbers.insert(numbers.end(), {std::int64_t{1}, INT64_MIN, INT64_MAX});
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) numbers.emplace_back(std::bit_cast<double>(random()));

  Builder builder;
  for (const Number& number : numbers) {
    builder.apply(Primitive::Constant, {}, {number, DType::Float64, Shape{}});
  }
  // The hash takes a real by its bits.
  EXPECT_EQ(hash_of(reparsed(builder.graph())), hash_of(builder.graph()));
}

TEST(SavedIr, KeepsEveryByteOfAString) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  Builder builder;
  builder.set_origin(bytes);
  builder.apply(primitive_op(Primitive::Check), std::array{builder.input({DType::Bool})}, {bytes});
  const Graph graph = reparsed(builder.graph());
  EXPECT_EQ(graph.nodes().at(0).attribute<std::string>("message"), bytes);
  EXPECT_EQ(graph.nodes().at(0).origin, bytes);
}

TEST(SavedIr, SaysWhereAFileIsWrong) {
  struct Case {
    std::string from;
    std::string to;
    std::string error;
  };
  std::string long_list = "[0";
  for (int i = 0; i < 256; ++i) long_list += ",0";
  const std::vector<Case> cases = {
      {"weft-ir 2", "ONNX", "1:1: this is not saved IR"},
      {"weft-ir 2", "weft-ir 3 new syntax", "1:9: version 3 of the format needs a later release"},
      {"weft-ir 2", "weft-ir 0", "1:9: there is no version 0"},
      {"cuda:1", "tpu", "3:17: expected the device"},
      {"repeated=false", "repeated=0", "expected true or false, but got \"0\""},
      {"repeated", "fast", "a program has no attribute 'fast'"},
      {"repeated", "tf32_matmul", "'tf32_matmul' is given twice"},
      {"float32[2, 3]", "float8[2, 3]", "4:11: expected a dtype, but got \"float8\""},
      {"float32[2, 3]", "float32[-2, 3]", "4:11: the shape [-2, 3] has a negative size"},
      {"float32[2, 3]", "float32[4294967296, 4294967296]", "is too large"},
      {"float32[2, 3]", "float32[99999999999999999999]", "4:19: expected a 64-bit integer"},
      {"float32[2, 3]", "float32[[2], 3]", "4:19: expected a 64-bit integer, but got \"[\""},
      {"[1, 0]", "[1, 1]", "4:25: [1, 1] is not an order of 2 dimensions"},
      {"float64[] number", "float32[] number", "a number is int64[] or float64[]"},
      {"%2: float32", "%0: float32", "4:62: %0 is defined twice"},
      {"prim.add", "relu", "6:20: relu is not a primitive"},
      {"(%2, %3)", "(%2, %5)", "6:33: %5 is used before it is defined"},
      {"(%2, %3)", "(%2)", "6:20: prim.add cannot take 1 operands"},
      {"(%2, %3)", "(%2, %0)", "6:20: prim.add: the shapes [3] and [2, 3] differ"},
      {"(%2, %3)", "(%2 %3)", "6:32: expected ',' or ')'"},
      {"%5: float32[3]", "%5: int32[3]", "6:3: prim.add gives float32[3], not int32[3]"},
      {", %4: float32[3]", "", "prim.moments gives 2 results, not 1"},
      {" {dims=[0]}", "", "prim.moments needs the attribute 'dims'"},
      {"dims=[0]", "dims=0", "expected '['"},
      {"dims=[0]", "dims=[7]", "5:36: prim.moments: dimension 7 is out of range"},
      {"[2, 3", long_list, "4:11: a value has at most 256 dimensions"},
      {"\\n\"", "\\q\"", "6:52: expected one of the escapes"},
      {"\\n\"", "", "6:42: the string does not end on its line"},
      {"updates %2", "updates %1", "7:25: only an input that is a tensor can be updated"},
      {"updates %2", "updates %3", "only an input that is a tensor can be updated"},
      {"updates %2", "updates %0", "float32[3] cannot update float32[2, 3]"},
      {"return %4", "return %4 updates %2", "this input is updated twice"},
      {"%2\n}", "%2\n}}", "8:2: expected 'program'"},
  };
  for (const Case& wrong : cases) {
    EXPECT_ERROR(parse_saved_ir(replaced(kSample, wrong.from, wrong.to)), wrong.error) << wrong.to;
  }
  for (const char* number : {"1e999", "nan.0", "nan(1)", "infinity", "0x10", "+1", "-", "1.5.2"}) {
    EXPECT_ERROR(parse_graph(format_text("graph() {{ %0: float32[] = prim.constant() {{value={}, "
                                         "dtype=float32, shape=[]}} return }}",
                                         number),
                             {}),
                 "expected")
        << number;
  }
  EXPECT_ERROR(parse_saved_ir(std::string(kMaxSavedIrBytes + 1, ' ')), "over 64 MiB");
}

TEST(SavedIr, RefusesAFileThatIsCutShortAnywhere) {
  const std::string_view whole = kSample;
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
    EXPECT_ERROR(parse_saved_ir(whole.substr(0, size)), ":") << size;
  }
}

TEST(RoundTrip, NoticesWhatTheTextLoses) {
  const SavedProgram program = parse_saved_ir(kSample).at(0);
  Signature signature = program.signature;
  check_round_trip(program.graph, signature);
  signature.inputs.pop_back();
  EXPECT_INTERNAL_ERROR(check_round_trip(program.graph, signature), "reads back as something else");
}

TEST(RoundTrip, IsCheckedForEachGraphThatIsBuilt) {
  if (!verifying()) GTEST_SKIP() << "WEFT_VERIFY is off";
  Op misnamed = primitive_op(Primitive::Add);
  misnamed.op_type_name = "prim.unknown";
  Builder builder;
  const Value x = builder.input({DType::Float32, {2}});
  const std::vector<Value> sum = builder.apply(misnamed, std::array{x, x});
  EXPECT_INTERNAL_ERROR(std::move(builder).finish(sum), "does not survive printing");
}

}  // namespace
}  // namespace weft::ir
