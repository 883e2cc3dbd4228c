# Not a ctest test: it needs PyTorch and a download. `./dev parity` runs it.
add_executable(parity_worker worker.cpp)
weft_compile_options(parity_worker)
target_link_libraries(parity_worker PRIVATE weft::weft)
