add_test(NAME gpu_bundle COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_test.py)

# The programs of the GPU bundle, which scripts/gpu_bundle.py builds and packs.
if(NOT WEFT_CUDA)
  return()
endif()

add_library(weft_device_switch OBJECT EXCLUDE_FROM_ALL device_switch.cpp)
weft_compile_options(weft_device_switch)
target_link_libraries(weft_device_switch PUBLIC weft_sim)

# Links a program again, statically and so that it can be tried without a GPU. The further arguments
# are its libraries.
function(weft_bundle_program name sources)
  add_executable(bundled_${name} EXCLUDE_FROM_ALL ${sources})
  weft_compile_options(bundled_${name})
  set_target_properties(bundled_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(bundled_${name} PRIVATE weft_device_switch ${ARGN})
  weft_add_to_gpu_bundle(bundled_${name})
endfunction()

weft_bundle_program(weft ${PROJECT_SOURCE_DIR}/tools/main.cpp weft_tools)
weft_bundle_program(bench_steps $<TARGET_OBJECTS:bench_steps> weft_frontend gpt2_model)
weft_bundle_program(bench_attention $<TARGET_OBJECTS:bench_attention> weft_frontend)
