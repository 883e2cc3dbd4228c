find_package(GTest REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

set_property(DIRECTORY ${PROJECT_SOURCE_DIR} APPEND
             PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/environment.cmake)
add_library(weft_test_environment OBJECT environment.cpp)
weft_compile_options(weft_test_environment)

# What scripts/gpu_bundle.py builds and packs.
add_custom_target(gpu_bundle_programs)
file(GENERATE OUTPUT gpu_bundle_programs.txt CONTENT
     "$<JOIN:$<GENEX_EVAL:$<TARGET_PROPERTY:gpu_bundle_programs,FILES>>,\n>")
function(weft_add_to_gpu_bundle target)
  add_dependencies(gpu_bundle_programs ${target})
  set_property(TARGET gpu_bundle_programs APPEND PROPERTY FILES $<TARGET_FILE:${target}>)
endfunction()
# A suite that has a CUDA device goes in the bundle, but for these: they need the simulated one, or
# files of the build.
set(unbundled_suites allocation step tools)

# Makes the current folder's sources the test program <name>_test, linked to the given libraries.
function(weft_test name)
  add_executable(${name}_test)
  weft_folder_sources(${name}_test)
  weft_compile_options(${name}_test)
  # Test bodies take longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} weft_test_environment GTest::gmock
                                             GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  if(weft_sim_main IN_LIST ARGN AND NOT name IN_LIST unbundled_suites)
    weft_add_to_gpu_bundle(${name}_test)
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
