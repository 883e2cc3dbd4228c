find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
weft_test(data weft_sim_main weft_frontend JPEG::JPEG PNG::PNG ZLIB::ZLIB)
