#pragma once

#include <weft/module.h>

namespace weft::nn {

// Throws if one of `modules` holds a layer, a parameter or a buffer that it neither lists nor
// leaves out on purpose, directly or in a std::vector. They are a whole tree, the root first.
//
// What a module holds through a pointer is not checked: its bytes are the same as those of a
// reference to a module that is owned elsewhere.
void check_members_are_listed(const NamedModules<const Module>& modules);

}  // namespace weft::nn
