find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

weft_layer(frontend BELOW jit)
target_link_libraries(weft_frontend PRIVATE JPEG::JPEG PNG::PNG dlpack::dlpack
                                            nlohmann_json::nlohmann_json)
