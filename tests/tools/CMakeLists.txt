find_package(nlohmann_json 3 REQUIRED)

weft_test(tools weft_sim_main weft_frontend nlohmann_json::nlohmann_json FOLDERS . ../jit/profiler)
add_dependencies(tools_test weft_command)
target_compile_definitions(tools_test PRIVATE WEFT_COMMAND="$<TARGET_FILE:weft_command>"
                                              WEFT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
if(WEFT_CUDA)
  add_dependencies(tools_test nvtx_tool)
  target_compile_definitions(tools_test PRIVATE WEFT_NVTX_TOOL="$<TARGET_FILE:nvtx_tool>")
endif()
