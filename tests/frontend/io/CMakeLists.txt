find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(dlpack REQUIRED)
weft_test(io weft_sim_main weft_frontend JPEG::JPEG PNG::PNG ZLIB::ZLIB dlpack::dlpack
          FOLDERS . tensorboard)
target_compile_definitions(io_test PRIVATE WEFT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
