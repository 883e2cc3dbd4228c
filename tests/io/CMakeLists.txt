find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
weft_test(io weft_frontend JPEG::JPEG PNG::PNG)
