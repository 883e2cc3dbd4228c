# Weft's side of each suite. Linked statically, so that a worker can be copied to another machine.
add_custom_target(bench_workers)
add_dependencies(bench_workers weft_command)  # The startup suite has it time NVRTC.

file(GLOB workers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */worker.cpp)
foreach(worker ${workers})
  cmake_path(GET worker PARENT_PATH suite)
  add_executable(bench_${suite} ${worker})
  weft_compile_options(bench_${suite})
  # The llm suite measures a whole process's memory, so it takes the library that users link.
  target_link_libraries(bench_${suite} PRIVATE $<IF:$<STREQUAL:${suite},llm>,weft::weft,weft_frontend>)
  add_dependencies(bench_workers bench_${suite})
endforeach()
target_link_libraries(bench_steps PRIVATE gpt2_model)
target_link_libraries(bench_llm PRIVATE llm_model)
