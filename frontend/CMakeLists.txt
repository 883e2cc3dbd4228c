find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

weft_layer(frontend BELOW jit)
target_link_libraries(weft_frontend PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB dlpack::dlpack
                                            nlohmann_json::nlohmann_json)

# Loops over pixels, which GCC vectorises only at this level.
set_source_files_properties(data/pixel_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)
