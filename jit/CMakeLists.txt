find_package(Boost 1.75 CONFIG REQUIRED)  # For the header-only PFR.

weft_layer(jit BELOW autograd)
target_link_libraries(weft_jit PRIVATE Boost::headers)

if(WEFT_CPU)
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    message(FATAL_ERROR "The CPU back end needs x86-64; configure with -DWEFT_CPU=OFF")
  endif()
  # How fast their loops run must not depend on what else is in their group.
  file(GLOB products CONFIGURE_DEPENDS cpu/products/*.cpp)
  set_source_files_properties(${products} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_source_files_properties(cpu/products/depthwise.cpp cpu/products/stray_nans.cpp
                              cpu/sorting/keys.cpp cpu/sorting/ranking.cpp
                              PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
  # GCC unrolls loops completely only at this level.
  set_source_files_properties(cpu/linalg/small.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno")
  find_package(LLVM 21.1 CONFIG REQUIRED)
  find_package(dnnl 3 CONFIG REQUIRED)
  find_package(sleef CONFIG REQUIRED)
  find_package(hwy 1.3 CONFIG REQUIRED)
  target_include_directories(weft_jit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  # The shared library gets a private LLVM, since a program's own would replace parts of a shared
  # one. Tests take the shared one, which links faster.
  llvm_map_components_to_libnames(llvm_archives OrcJIT nativecodegen)
  set(is_library $<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>)
  target_link_libraries(weft_jit PRIVATE "$<IF:${is_library},${llvm_archives},LLVM>" DNNL::dnnl
                                         sleef::sleef hwy::hwy_contrib)
endif()

find_package(nlohmann_json 3 REQUIRED)
target_link_libraries(weft_jit PRIVATE nlohmann_json::nlohmann_json)
