#include <weft/print_options.h>

#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

class Printing : public ::testing::Test {
 protected:
  ~Printing() override { set_printoptions({}); }
};

TEST_F(Printing, FollowsItsOptions) {
  const Tensor x = tensor({1.25, 20., 300.5});
  set_printoptions({.precision = 1, .sci_mode = true});
  EXPECT_EQ(to_string(x), "tensor([1.2e+00, 2.0e+01, 3.0e+02])");
  set_printoptions({.precision = 2, .threshold = 2, .edgeitems = 1});
  EXPECT_EQ(to_string(x), "tensor([  1.25,  ..., 300.50])");
  set_printoptions({.threshold = 2, .edgeitems = 0});
  EXPECT_EQ(to_string(x), "tensor([...], size=[3])");
}

TEST_F(Printing, BreaksTheLineBeforeASuffixThatDoesNotFit) {
  set_printoptions({.linewidth = 20});
  EXPECT_EQ(to_string(arange(5, {.dtype = DType::Int8})),
            "tensor([0, 1, 2, 3,\n        4],\n       dtype=int8)");
}

TEST_F(Printing, KeepsItsOptionsWhenNewOnesAreRefused) {
  EXPECT_THROW(set_printoptions({.precision = 101}), Error);
  EXPECT_THROW(set_printoptions({.precision = 2, .edgeitems = -1}), Error);
  EXPECT_EQ(get_printoptions().precision, 4);
}

}  // namespace
}  // namespace weft::test
