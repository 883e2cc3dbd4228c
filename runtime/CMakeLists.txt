find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

weft_layer(runtime)
target_compile_definitions(weft_runtime PUBLIC WEFT_WITH_CPU=$<BOOL:${WEFT_CPU}>
                                               WEFT_WITH_CUDA=$<BOOL:${WEFT_CUDA}>)
target_include_directories(weft_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(weft_runtime PUBLIC fmt::fmt Threads::Threads
                                   PRIVATE ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
# A private copy: all versions of spdlog use the same names, and a program may have another.
target_link_libraries(weft_runtime PRIVATE spdlog::spdlog_header_only)
# The disk cache tells one build of Weft from another by the linker's hash of it.
target_link_options(weft_runtime INTERFACE LINKER:--build-id=sha1)

# These use fmt/format.h, which must come before any use of fmt/base.h.
set_source_files_properties(base/check.cpp base/log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Loops over every label and index, which GCC vectorises only at this level.
set_source_files_properties(types/value_range.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(WEFT_CUDA)
  # Only headers: the libraries are opened at run time.
  target_include_directories(weft_runtime SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                                                        ${CUDNN_INCLUDE_DIR})
endif()
if(WEFT_NCCL)
  set_source_files_properties(cuda/collectives.cpp PROPERTIES
    COMPILE_DEFINITIONS WEFT_WITH_NCCL COMPILE_OPTIONS "-isystem${NCCL_INCLUDE_DIR}")
endif()
if(WEFT_MPI)
  set_source_files_properties(dist/open_mpi.cpp PROPERTIES
    COMPILE_DEFINITIONS "WEFT_WITH_MPI;OMPI_SKIP_MPICXX;WEFT_MPI_PATH=\"${OPEN_MPI_LIBRARY}\""
    COMPILE_OPTIONS "-isystem${OPEN_MPI_INCLUDE_DIR};-fopenmp-simd")
endif()

if(WEFT_CPU)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(weft_runtime PRIVATE OpenMP::OpenMP_CXX)
  # Only its headers: it is opened at run time.
  find_path(WEFT_OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas REQUIRED)
  find_library(WEFT_OPENBLAS_LIBRARY libopenblas.so.0 REQUIRED)
  set_source_files_properties(cpu/lapack.cpp PROPERTIES
    COMPILE_OPTIONS "-isystem${WEFT_OPENBLAS_INCLUDE_DIR}")
endif()

# Anomaly mode names the user's line where the standard library has C++23's std::stacktrace.
include(CheckCXXSourceCompiles)
block(PROPAGATE WEFT_HAS_STACKTRACE)
  set(CMAKE_CXX_STANDARD 23)
  set(CMAKE_REQUIRED_LIBRARIES stdc++exp)
  check_cxx_source_compiles([[
    #include <stacktrace>
    int main() { return std::stacktrace::current()[0].source_line(); }]] WEFT_HAS_STACKTRACE)
endblock()
if(WEFT_HAS_STACKTRACE)
  set_source_files_properties(base/call_stack.cpp PROPERTIES
    COMPILE_OPTIONS -std=c++23
    COMPILE_DEFINITIONS WEFT_WITH_STACKTRACE)
  target_link_libraries(weft_runtime PRIVATE stdc++exp)
endif()
