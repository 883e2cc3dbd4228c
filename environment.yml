# The toolchain and libraries that ./dev builds with. CMake finds each with find_package, so a
# build of your own may use other copies.
name: weft
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - cmake>=3.28
  - ninja
  - ccache
  - mold
  - pkg-config
  - llvmdev=21
  - zlib
  - zstd
  - libxml2-devel
  - onednn 3.13.* omp*
  - sleef=3.9
  - openmpi=5
  - spdlog=1.17
  - nlohmann_json=3
  - xxhash=0.8
  - libhwy>=1.3
  - pcre2=10
  - openblas 0.3.* pthreads*  # Its OpenMP build would bring LLVM's runtime in place of GNU's.
  - libonnx>=1.22
  - libzip=1
  - cli11=2
  - dlpack=1
  - libjpeg-turbo=3
  - libpng=1.6
  - libwebp-base=1
  - libtiff=4
  - gtest
  - libboost-devel
  - doxygen
  - gperftools
  - python=3.12
  - pip
  - ruff
  - mypy
