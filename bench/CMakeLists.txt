# Weft's side of each suite. Linked statically, so that a worker can be copied to another machine.
add_custom_target(bench_workers)
add_dependencies(bench_workers weft_command)  # The startup suite has it time NVRTC.

file(GLOB workers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */worker.cpp)
foreach(worker ${workers})
  cmake_path(GET worker PARENT_PATH suite)
  add_executable(bench_${suite} ${worker})
  weft_compile_options(bench_${suite})
  # The llm suite measures a whole process's memory, so it takes the library that users link.
  target_link_libraries(bench_${suite}
                        PRIVATE $<IF:$<STREQUAL:${suite},llm>,weft::weft,weft_frontend>)
  add_dependencies(bench_workers bench_${suite})
endforeach()
target_link_libraries(bench_steps PRIVATE gpt2_model)
target_link_libraries(bench_llm PRIVATE llm_model)

# The calls that it times are compiled as the table's are: they only pass their arguments on.
target_sources(bench_ops PRIVATE ops/calls.cpp)
set_source_files_properties(ops/calls.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(bench_ops PRIVATE weft_op_samples)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
add_test(NAME bench_method
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/method_test.py)
add_test(NAME bench_ops_cases COMMAND Python3::Interpreter -B -m ops.cases $<TARGET_FILE:bench_ops>
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
