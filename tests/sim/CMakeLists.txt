# weft_sim is the simulated device. A suite that links weft_sim_main has it as its CUDA device; in a
# build without CUDA that target is empty, and cuda_device_count() is 0.
if(NOT WEFT_CUDA)
  add_library(weft_sim_main INTERFACE)
  return()
endif()

find_package(Boost CONFIG REQUIRED COMPONENTS context)

foreach(file shim/host_interface.h shim/cuda_shim.h shim/weft_intrinsics.cuh shim/planning_driver.h
             h200.json)
  cmake_path(GET file STEM variable)
  file(READ ${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
configure_file(embedded.h.in embedded.h @ONLY)

set(device grid.cpp host_build.cpp image.cpp memory.cpp module.cpp state.cpp streams.cpp)
add_library(weft_sim STATIC ${device} convolution.cpp cublaslt.cpp cudnn.cpp driver.cpp
                            fused_graph.cpp nvrtc.cpp sim.cpp strided.cpp)
# The libraries' doubles stay apart, since they all give their helpers the same names.
weft_unity_groups(weft_sim ${device})
weft_compile_options(weft_sim)
set_source_files_properties(convolution.cpp fused_graph.cpp strided.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-fopenmp-simd")
# A violation is thrown on a fiber's stack, which AddressSanitizer does not know of. The guards
# around the unwound frames' variables would stay, for a later kernel to trip over.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  target_compile_options(weft_sim PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=asan-stack=0>
                                          "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -asan-stack=0>")
endif()
target_include_directories(weft_sim PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_sim PUBLIC weft_runtime PRIVATE Boost::context ${CMAKE_DL_LIBS})
if(WEFT_CPU)
  target_sources(weft_sim PRIVATE cusolver.cpp)
endif()
if(WEFT_NCCL)
  target_sources(weft_sim PRIVATE nccl.cpp)
  set_source_files_properties(nccl.cpp PROPERTIES COMPILE_OPTIONS "-isystem${NCCL_INCLUDE_DIR}")
  set_source_files_properties(sim.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_WITH_NCCL)
endif()

add_library(weft_sim_main STATIC test_main.cpp)
weft_compile_options(weft_sim_main)
target_link_libraries(weft_sim_main PUBLIC weft_sim GTest::gtest)
