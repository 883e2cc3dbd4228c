# Weft's side of each suite. Linked statically, so that a worker can be copied to another machine.
add_custom_target(bench_workers)
add_dependencies(bench_workers weft_command)  # The startup suite has it time NVRTC.

foreach(suite overhead resnet50)
  add_executable(bench_${suite} ${suite}/worker.cpp)
  weft_compile_options(bench_${suite})
  target_link_libraries(bench_${suite} PRIVATE weft_frontend)
  add_dependencies(bench_workers bench_${suite})
endforeach()
