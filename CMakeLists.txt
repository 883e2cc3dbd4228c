cmake_minimum_required(VERSION 3.25)
project(weft VERSION 2.0.0 DESCRIPTION "A deep-learning framework with a tracing JIT" LANGUAGES C CXX)

# With no build type, Weft is optimised all the same. A parent project's flags stay as they are.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()

find_package(CUDAToolkit 13 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
set(has_cuda OFF)
if(CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR)
  set(has_cuda ON)
endif()

# Both are opened at run time, and only by a job with several ranks.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
include(cmake/OpenMpi.cmake)

option(WEFT_CPU "Build the CPU back end (LLVM, oneDNN); without it the CPU interprets" ON)
option(WEFT_CUDA "Build the CUDA back end (needs only headers at build time)" ${has_cuda})
option(WEFT_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_UNITY "Compile the sources of each folder in groups, which halves the time" ON)
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)

if(WEFT_CUDA AND NOT has_cuda)
  message(FATAL_ERROR "WEFT_CUDA needs the headers of CUDA 13 and cuDNN 9")
endif()

include(CMakeDependentOption)
cmake_dependent_option(WEFT_MPI "Let ranks work together (needs Open MPI's header)" ON OPEN_MPI_FOUND OFF)
cmake_dependent_option(WEFT_NCCL "Let their GPUs work together (needs NCCL's header)" ON
                       "WEFT_CUDA;NCCL_INCLUDE_DIR" OFF)

include(cmake/Layer.cmake)

# Where the programs of the build tree find the libraries of Weft's own that it opens at run time.
set(WEFT_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/plugins)
list(APPEND CMAKE_BUILD_RPATH ${WEFT_PLUGIN_FOLDER})

# Each layer may use only those before it.
add_subdirectory(runtime)
add_subdirectory(kernels)
add_subdirectory(tracer)
add_subdirectory(autograd)
add_subdirectory(jit)
add_subdirectory(frontend)
add_subdirectory(tools)

include(cmake/Package.cmake)

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
