// Building, printing, verifying and hashing graphs.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "tests/support/errors.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/graph_template.h"
#include "tracer/ir/result_types.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

using enum Primitive;
using Arity = ArgTuple::Arity;

const TensorType kMatrix{DType::Float32, {2, 3}};

// A composite that sums squares along a dimension, and counts the runs of its definition.
struct SumOfSquares {
  std::atomic<int> definitions = 0;
  Op op{.op_type_name = "sum_of_squares",
        .inputs = {"x"},
        .outputs = {"result"},
        .attributes = {{"dims", Attribute(Dims()).index()}},
        .define = [this](Builder& builder, std::span<const Value> in, const Attributes& dims) {
          ++definitions;
          return std::vector{builder.apply(ReduceSum, {builder.apply(Mul, {in[0], in[0]})}, dims)};
        }};
};

SumOfSquares& sum_of_squares() {
  static SumOfSquares instance;
  return instance;
}

TEST(Attributes, BracedListsPickTheExpectedKinds) {
  const Attributes all = {true,    3,      0.5,     Number(1),  DType::Int8,  Shape{2},
                          Dims{0}, "text", Size(4), Extents{5}, Body(Graph())};
  ASSERT_EQ(all.size(), std::variant_size_v<Attribute>);
  for (std::size_t i = 0; i < all.size(); ++i) EXPECT_EQ(all[i].index(), i);
  EXPECT_EQ(Attributes{3}.size(), 1);
  EXPECT_EQ(std::get<std::int64_t>(Attributes{0}[0]), 0);
}

TEST(ArgTuple, PlacesOptionalArguments) {
  const ArgTuple args = {"x", {"weight", Arity::Optional}, {"bias", Arity::Optional}};
  EXPECT_FALSE(args.accepts(0));
  EXPECT_TRUE(args.accepts(1));
  EXPECT_FALSE(args.accepts(4));
  EXPECT_EQ(args.position("weight", 0, 2), 1);
  EXPECT_EQ(args.position("bias", 0, 2), std::nullopt);
  EXPECT_EQ(args.position("x", 1, 2), std::nullopt);
  EXPECT_EQ(args.name_of(2, 3), "bias");
}

TEST(ArgTuple, PlacesVariadicArguments) {
  const ArgTuple args = {"x", {"indices", Arity::Variadic}, "values"};
  EXPECT_FALSE(args.accepts(1));
  EXPECT_EQ(args.position("values", 0, 2), 1);
  EXPECT_EQ(args.position("indices", 2, 5), 3);
  EXPECT_EQ(args.position("indices", 3, 5), std::nullopt);
  EXPECT_EQ(args.name_of(2, 5), "indices[1]");
  EXPECT_EQ(args.name_of(4, 5), "values");
}

TEST(Builder, RecordsACompositeAsOneNode) {
  Builder builder;
  const std::array inputs = {builder.input(kMatrix)};
  EXPECT_EQ(builder.apply(sum_of_squares().op, inputs, {Dims{1}})[0].shape(), Shape{2});
  EXPECT_EQ(builder.graph().nodes().size(), 1);
  EXPECT_ERROR(builder.apply(sum_of_squares().op, inputs, {Dims{2}}),
               "sum_of_squares: prim.reduce_sum: dimension 2");
  EXPECT_EQ(builder.graph().value_count(), 2);
}

TEST(Builder, RefusesAnothersValue) {
  Builder builder;
  Builder other;
  EXPECT_INTERNAL_ERROR(builder.apply(Neg, {other.input(kMatrix)}), "builder");
  EXPECT_INTERNAL_ERROR(builder.apply(Neg, {Value()}), "builder");
}

TEST(ResultTypes, RunsADefinitionOnceForEachCall) {
  static SumOfSquares counted;
  const auto ask = [](const TensorType& type, int dim) {
    return result_types(counted.op, {&type, 1}, {Dims{dim}})->at(0);
  };
  ask(kMatrix, 0);
  const int before = counted.definitions;
  EXPECT_EQ(ask(kMatrix, 0).shape, Shape{3});
  EXPECT_EQ(counted.definitions, before);
  EXPECT_EQ(ask(kMatrix, 1).shape, Shape{2});
  EXPECT_EQ(ask({DType::Int8, {2, 3}}, 0).dtype, DType::Int8);
}

TEST(ResultTypes, RunsNoDefinitionForANewSize) {
  static SumOfSquares counted;
  const auto ask = [](int rows, int columns) {
    const TensorType type{DType::Float32, {rows, columns}};
    return infer_call(counted.op, {&type, 1}, {Dims{1}});
  };
  const auto first = ask(4, 4);
  ask(1, 1);
  const int before = counted.definitions;
  for (const int rows : {1, 2, 9, 5000}) {
    EXPECT_EQ(ask(rows, 9)->results.at(0).shape, Shape{rows});
    EXPECT_EQ(ask(rows, 9)->key_without_sizes, first->key_without_sizes);
  }
  EXPECT_EQ(counted.definitions, before);
  EXPECT_EQ(ask(0, 9)->results.at(0).shape, Shape{0});
}

TEST(ResultTypes, AFamilyLeavesOutTheSizesOfAttributes) {
  const Op& slice = primitive_op(Slice);
  const std::array<TensorType, 2> types{{{DType::Float32, {9}}, {DType::Int64, {}}}};
  const auto call = infer_call(slice, types, {0, 3, 2});
  EXPECT_EQ(call->attribute_sizes, std::vector<std::int64_t>{3});
  EXPECT_EQ(infer_call(slice, types, {0, 4, 2})->family, call->family);
  EXPECT_NE(infer_call(slice, types, {0, 3, 1})->family, call->family);

  Symbols symbols(Heuristics::Estimated);
  const Size length = symbols.add(3, 256);
  const Graph graph = graph_of_call(slice, std::vector<Type>(types.begin(), types.end()),
                                    with_sizes(slice, call->attributes, {&length, 1}));
  verify(graph);
  EXPECT_EQ(to_string(graph, graph.nodes().at(0)),
            "%2: float32[s0] = prim.slice(%0, %1) {dim=0, length=s0, step=2}");
  EXPECT_EQ(symbols.describe_guards(), std::vector<std::string>{"-1*s0 + 5 >= 0"});
  const Graph fixed =
      graph_of_call(slice, std::vector<Type>(types.begin(), types.end()), {0, 4, 2});
  EXPECT_EQ(hash_of(substituted(graph, Extents{4})), hash_of(fixed));
}

TEST(ResultTypes, ForgetsWhatIsNoLongerAskedFor) {
  const Op& op = primitive_op(Abs);
  const std::array cold = {TensorType{DType::Int16, {7, 7}}};
  const std::array hot = {TensorType{DType::Int16, {9, 9}}};
  const std::weak_ptr cold_entry = result_types(op, cold, {});
  const std::weak_ptr hot_entry = result_types(op, hot, {});
  const auto sweep = [&](int first) {
    for (int size = first; size < first + 20'000; ++size) {
      const std::array type = {TensorType{DType::Int16, {size}}};
      ASSERT_EQ(result_types(op, type, {})->at(0), type[0]);
      if (size % 1000 == 0) result_types(op, hot, {});
    }
  };
  std::thread other(sweep, 20'000);
  sweep(0);
  other.join();
  EXPECT_TRUE(cold_entry.expired());
  EXPECT_FALSE(hot_entry.expired());
}

TEST(Printer, ShowsANodeToALine) {
  Builder builder;
  const Value x = builder.input(kMatrix);
  const Value one = builder.apply(Constant, {}, {1.0, DType::Float32, kMatrix.shape});
  builder.set_origin("var_mean");
  const auto moments = builder.apply(primitive_op(Moments), std::array{x}, {Dims{0}});
  builder.set_origin({});
  builder.apply(primitive_op(Check), std::array{builder.apply(Less, {x, one})}, {"a \"b\"\n}"});
  EXPECT_EQ(to_string(std::move(builder).finish(moments)), R"(graph(%0: float32[2, 3]) {
  %1: float32[2, 3] = prim.constant() {value=1.0, dtype=float32, shape=[2, 3]}
  %2: float32[3], %3: float32[3] = prim.moments(%0) {dims=[0]} from var_mean
  %4: bool[2, 3] = prim.less(%0, %1)
  prim.check(%4) {message="a \"b\"\n}"}
  return %2, %3
}
)");
}

void verify_node(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes,
                 const std::vector<Type>& results, ValueId output = 0) {
  Graph graph;
  graph.add_input(kMatrix);
  graph.add_node(primitive_op(primitive), std::move(inputs), std::move(attributes), results, {});
  graph.add_output(output);
  verify(graph);
}

TEST(Verifier, FindsEachKindOfFault) {
  EXPECT_NO_THROW(verify_node(Neg, {0}, {}, {kMatrix}, 1));
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {1}, {}, {kMatrix}), "%1 is used before it is defined");
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {-1}, {}, {kMatrix}), "%-1 is used before");
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {0}, {}, {kMatrix}, 2), "its outputs");
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {0, 0}, {}, {kMatrix}), "cannot take 2 operands");
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {0}, {1}, {kMatrix}), "prim.neg(%0) {?=1}");
  EXPECT_INTERNAL_ERROR(verify_node(Neg, {0}, {}, {}), "gives 1 results, not 0");
  EXPECT_INTERNAL_ERROR(verify_node(Less, {0, 0}, {}, {kMatrix}), "%1 should be bool[2, 3]");
  EXPECT_INTERNAL_ERROR(verify_node(Not, {0}, {}, {kMatrix}), "must be an integer or bool");
}

struct Recipe {
  Number literal = 0.0;
  Primitive primitive = Sub;
  Type type = kMatrix;
  bool swapped = false;
  std::size_t outputs = 1;
  bool input_first = true;
  std::string_view origin;
};

Hash hash_of(const Recipe& recipe) {
  Builder builder;
  builder.set_origin(recipe.origin);
  Value a = recipe.input_first ? builder.input(recipe.type) : Value();
  Value b = builder.apply(Constant, {}, {recipe.literal, recipe.type.dtype, recipe.type.shape});
  if (!a) a = builder.input(recipe.type);
  if (recipe.swapped) std::swap(a, b);
  const std::vector outputs(recipe.outputs, builder.apply(recipe.primitive, {a, b}));
  return ir::hash_of(std::move(builder).finish(outputs));
}

TEST(GraphHash, IgnoresOriginsAndNumbering) {
  EXPECT_EQ(hash_of({}), hash_of({.input_first = false, .origin = "sub"}));
  EXPECT_EQ(hash_of({.literal = std::nan("")}), hash_of({.literal = std::nan("")}));
}

TEST(GraphHash, SeesEverythingElse) {
  const std::vector<Recipe> recipes = {{},
                                       {.literal = -0.0},
                                       {.literal = 0},
                                       {.primitive = Add},
                                       {.type = {DType::Float32, {3, 2}}},
                                       {.type = {DType::Float64, {2, 3}}},
                                       {.swapped = true},
                                       {.outputs = 2}};
  std::set<Hash> hashes;
  for (const Recipe& recipe : recipes) hashes.insert(hash_of(recipe));
  EXPECT_EQ(hashes.size(), recipes.size());
}

TEST(Key, KeepsTheBoundariesOfListsAndText) {
  const auto hash = [](const Attributes& attributes) {
    Key key;
    key.add(attributes);
    return key.hash();
  };
  EXPECT_NE(hash({Dims{1, 2}, Dims{3}}), hash({Dims{1}, Dims{2, 3}}));
  EXPECT_NE(hash({Dims{1}}), hash({Shape{1}}));
  EXPECT_NE(hash({"ab"}), hash({std::string("ab\0", 3)}));
}

TEST(Key, GrowsAndStartsAgain) {
  Key key;
  for (const std::size_t count : {1000, 3, 200}) {
    key.clear();
    std::vector<std::uint64_t> words;
    for (std::size_t i = 0; i < count; ++i) key.add_word(words.emplace_back(count + i));
    EXPECT_EQ(key.hash(), hash_bytes(words.data(), words.size() * sizeof(words[0])));
  }
}

}  // namespace
}  // namespace weft::ir
