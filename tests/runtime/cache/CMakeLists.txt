if(WEFT_CPU)
  weft_test(cache weft_jit)
  add_dependencies(cache_test cache_worker weft_command)
  target_compile_definitions(cache_test PRIVATE WEFT_CACHE_WORKER="$<TARGET_FILE:cache_worker>"
                                                WEFT_COMMAND="$<TARGET_FILE:weft_command>")
endif()
