# The interpreter would take minutes over these runs.
if(WEFT_CPU)
  find_package(JPEG REQUIRED)
  find_package(PNG REQUIRED)
  weft_test(classifier weft::weft JPEG::JPEG PNG::PNG)
  target_include_directories(classifier_test PRIVATE ${PROJECT_SOURCE_DIR})
  add_dependencies(classifier_test train_classifier fine_tune_onnx)
  target_compile_definitions(
    classifier_test PRIVATE WEFT_CLASSIFIER="$<TARGET_FILE:train_classifier>"
                            WEFT_FINE_TUNE_ONNX="$<TARGET_FILE:fine_tune_onnx>"
                            WEFT_MPIRUN="$<$<BOOL:${WEFT_MPI}>:${MPIRUN}>"
                            WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
