cmake_minimum_required(VERSION 3.18...3.30)
project(tilefill LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)

# The core knows nothing of Python, so that it can be tested under sanitizers and emulators.
set(native ${CMAKE_CURRENT_SOURCE_DIR}/src/native)
file(GLOB core_sources CONFIGURE_DEPENDS ${native}/core/*.cpp ${native}/reorder/*.cpp)
add_library(core STATIC ${core_sources} ${native}/isa/select.cpp ${native}/isa/portable.cpp
            ${native}/convert/converter.cpp ${native}/convert/ranges.cpp
            ${native}/convert/portable.cpp)
target_include_directories(core PUBLIC ${native})
target_link_libraries(core PUBLIC Threads::Threads)
# Vectorised copies of small structs stall behind the kernels' stores; see copy_of in row_kernels.h.
target_compile_options(core PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-Wall -Wextra -fno-tree-slp-vectorize>)
# A conversion rounds after every step, as NumPy does.
target_compile_options(core PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-ffp-contract=off>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(core PRIVATE TILEFILL_X86_64)
  target_sources(core PRIVATE ${native}/isa/sse2.cpp ${native}/isa/avx2.cpp
                 ${native}/isa/avx512.cpp ${native}/convert/avx512.cpp
                 ${native}/convert/sse2.cpp ${native}/convert/avx2.cpp)
  set_source_files_properties(${native}/isa/avx2.cpp ${native}/convert/avx2.cpp PROPERTIES
                              COMPILE_OPTIONS "$<IF:$<BOOL:${MSVC}>,/arch:AVX2,-mavx2;-mf16c>")
  set_source_files_properties(${native}/isa/avx512.cpp ${native}/convert/avx512.cpp PROPERTIES COMPILE_OPTIONS
                              "$<IF:$<BOOL:${MSVC}>,/arch:AVX512,-mavx512bw;-mavx512vl;-mavx512vbmi>")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  target_compile_definitions(core PRIVATE TILEFILL_ARM64)
  target_sources(core PRIVATE ${native}/isa/neon.cpp ${native}/convert/neon.cpp)
endif()

if(SKBUILD OR nanobind_DIR)  # tests/native/run gives the latter
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS ${native}/python/*.cpp)
  # threadpoolctl finds libraries by file name, hence the long one. NOMINSIZE drops nanobind's -Os.
  # A small call passes through many small functions in many files, which LTO must inline.
  nanobind_add_module(_tilefill_native NOMINSIZE LTO ${binding_sources})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(_tilefill_native PRIVATE -O2 -fno-plt --param=max-inline-insns-auto=80
                           -fno-tree-loop-distribute-patterns)
    target_link_options(_tilefill_native PRIVATE --param=inline-unit-growth=400)
  endif()
  target_precompile_headers(_tilefill_native PRIVATE ${native}/python/bindings.h)
  set_source_files_properties(${native}/python/module.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(_tilefill_native PRIVATE core Python::NumPy)
  install(TARGETS _tilefill_native LIBRARY DESTINATION tilefill)
endif()

if(NOT SKBUILD)
  file(GLOB stress_sources CONFIGURE_DEPENDS tests/native/*.cpp)
  add_executable(stress ${stress_sources})
  target_link_libraries(stress PRIVATE core)
endif()
