# Read by CTest, so that the examples and the package's check leave the user's cache alone too.
set(ENV{WEFT_CACHE} 0)
