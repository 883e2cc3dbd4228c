// What the tests that drive the table of samples share. Each is a test case for each topic.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "tests/frontend/ops/variants.h"

namespace weft::test {

class Table : public ::testing::TestWithParam<std::string> {
 protected:
  // The topic's rows, or those whose op matches `WEFT_TEST_OPS`.
  static std::vector<const Row*> rows();
};

// Whether `WEFT_TEST_ALL_VARIANTS` is set.
bool wants_every_variant();

bool cuda_is_simulated();

// The first row of each op, and the rows that give their results: for checks too slow for all.
std::vector<const Row*> leading(std::vector<const Row*> rows);

// Calls `check`, and names the variant in whatever fails or is thrown.
void checking(const Variant& variant, const std::function<void()>& check);

// Calls `record` with 0 to `count - 1` inside jit, many to a program: a compile has a fixed cost.
void in_few_programs(std::size_t count, const std::function<void(std::size_t)>& record);

}  // namespace weft::test
