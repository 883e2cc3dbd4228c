# Not a ctest test: it needs PyTorch. `./dev parity` runs it.
add_executable(parity_worker)
weft_folder_sources(parity_worker)
weft_compile_options(parity_worker)
target_compile_options(parity_worker PRIVATE -O0)
target_link_libraries(parity_worker PRIVATE weft_op_samples gpt2_model llm_model)
