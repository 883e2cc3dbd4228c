# The process that the disk cache's tests start, stop and kill.
if(NOT WEFT_CPU)
  return()
endif()

find_package(dnnl 3 CONFIG REQUIRED)

add_executable(cache_worker worker.cpp)
weft_compile_options(cache_worker)
target_compile_options(cache_worker PRIVATE -O0)
target_link_libraries(cache_worker PRIVATE weft_frontend DNNL::dnnl $<TARGET_NAME_IF_EXISTS:weft_sim>
                                           ${CMAKE_DL_LIBS})
