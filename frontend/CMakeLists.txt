find_package(Boost 1.75 CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# The core is all that trains a model, and so all that `./dev run` waits for.
set(file_rooms "^(io|data)/")
weft_layer(frontend_core BELOW jit SOURCES EXCLUDE ${file_rooms})
target_link_libraries(weft_frontend_core PRIVATE Boost::headers)

weft_layer(frontend BELOW frontend_core SOURCES INCLUDE ${file_rooms})
target_link_libraries(weft_frontend PRIVATE Boost::headers JPEG::JPEG PNG::PNG ZLIB::ZLIB
                                            dlpack::dlpack nlohmann_json::nlohmann_json)

# Only their headers: they are opened at run time.
find_path(WEFT_TIFF_INCLUDE_DIR tiffio.h REQUIRED)
find_path(WEFT_WEBP_INCLUDE_DIR webp/decode.h REQUIRED)
find_library(WEFT_TIFF_LIBRARY libtiff.so.6 REQUIRED)
find_library(WEFT_WEBP_LIBRARY libwebp.so.7 REQUIRED)
set_source_files_properties(io/images/tiff.cpp io/images/webp.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${WEFT_TIFF_INCLUDE_DIR};${WEFT_WEBP_INCLUDE_DIR}")

# Loops over pixels, which GCC vectorises only at this level.
set_source_files_properties(data/pixel_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)
