# The ordinary build compiles the targets and replays their seeds. run.py links them to libFuzzer.
add_library(weft_fuzz_targets STATIC targets.cpp seeds.cpp onnx_seeds.cpp)
weft_compile_options(weft_fuzz_targets)
target_compile_options(weft_fuzz_targets PRIVATE -O0)
target_link_libraries(weft_fuzz_targets PUBLIC weft_tools weft_test_support
                                        PRIVATE weft_image_encoders llm_text)
