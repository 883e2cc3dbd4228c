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
set(unbundled_suites allocation llm step tools)

# Makes the test program <name>_test from the sources in FOLDERS, or else in the current folder, and
# links it to the libraries that follow its name. MATCHING is a regular expression that selects some.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MATCHING FOLDERS)
  set(libraries ${arg_UNPARSED_ARGUMENTS})
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS .)
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  if(arg_MATCHING)
    list(FILTER sources INCLUDE REGEX ${arg_MATCHING})
  endif()
  add_executable(${name}_test ${sources})
  weft_unity_groups(${name}_test ${sources})
  weft_compile_options(${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Test bodies take longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${libraries} weft_test_environment GTest::gmock
                                             GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  if(weft_sim_main IN_LIST libraries AND NOT name IN_LIST unbundled_suites)
    weft_add_to_gpu_bundle(${name}_test)
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    set_property(GLOBAL APPEND PROPERTY WEFT_TEST_SOURCES ${source})
  endforeach()
endfunction()

file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(REMOVE_ITEM suites CMakeLists.txt package/consumer/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# A test in a folder that no suite names would never run.
if(WEFT_CPU AND WEFT_CUDA)
  file(GLOB_RECURSE strays CONFIGURE_DEPENDS *_test.cpp)
  get_property(built GLOBAL PROPERTY WEFT_TEST_SOURCES)
  list(REMOVE_ITEM strays ${built})
  if(strays)
    message(FATAL_ERROR "No suite has ${strays}. Add its folder to the FOLDERS of a weft_test().")
  endif()
endif()
