# The formats whose libraries Weft opens at run time are tested here, and not in `io` or `data`:
# those go into the GPU bundle, which does not carry the libraries.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

add_library(weft_image_encoders INTERFACE)
target_include_directories(weft_image_encoders SYSTEM INTERFACE ${WEFT_TIFF_INCLUDE_DIR}
                                                                ${WEFT_WEBP_INCLUDE_DIR})
target_link_libraries(weft_image_encoders INTERFACE JPEG::JPEG PNG::PNG ZLIB::ZLIB
                                                    ${WEFT_TIFF_LIBRARY} ${WEFT_WEBP_LIBRARY})
weft_test(images weft_frontend weft_image_encoders)
