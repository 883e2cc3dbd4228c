weft_test(exports weft::weft ${CMAKE_DL_LIBS})
# As a careful library would be built; the headers must suit that too.
set_target_properties(exports_test PROPERTIES CXX_VISIBILITY_PRESET hidden ENABLE_EXPORTS ON)
target_compile_definitions(
  exports_test PRIVATE WEFT_LIBRARY="$<TARGET_FILE:weft>"
                       WEFT_NM="${CMAKE_NM}"
                       WEFT_PROJECT_VERSION="${PROJECT_VERSION}"
                       WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The newest shared LLVM beside the one that Weft was built with.
if(WEFT_CPU)
  file(GLOB shared_llvms ${LLVM_DIR}/../../libLLVM.so*)
  list(POP_BACK shared_llvms other_llvm)
  if(other_llvm)
    target_compile_definitions(exports_test PRIVATE WEFT_OTHER_LLVM="${other_llvm}")
  endif()
endif()
