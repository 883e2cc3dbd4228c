// What load_element() and store_element() do, for a run of elements from the start of an array.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <span>

namespace weft {

// Reads as a double holds a real, or as an int64 holds an integer or a bool: exactly. The other
// pairings convert as the `convert` primitive does.
void load_elements(DType dtype, const void* array, std::span<double> values);
void load_elements(DType dtype, const void* array, std::span<std::int64_t> values);

void store_elements(DType dtype, void* array, std::span<const double> values);
void store_elements(DType dtype, void* array, std::span<const std::int64_t> values);

}  // namespace weft
