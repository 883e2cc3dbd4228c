# The table of samples, which tests/parity shares. Objects, since each file adds its own rows.
file(GLOB table CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER table EXCLUDE REGEX "_test\\.cpp$")
add_library(weft_op_samples OBJECT ${table})
weft_unity_groups(weft_op_samples ${table})
weft_compile_options(weft_op_samples)
target_compile_options(weft_op_samples PRIVATE -O0)
target_link_libraries(weft_op_samples PUBLIC weft_frontend)

weft_test(ops weft_sim_main weft_op_samples MATCHING "_test[.]cpp$")
