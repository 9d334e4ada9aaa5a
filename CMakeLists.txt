cmake_minimum_required(VERSION 3.26...3.30)
project(tilefill LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)

if(MSVC)  # or clang-cl
  add_compile_options(/permissive- /utf-8 /bigobj)
  # Another package may have loaded an older msvcp140.dll, which crashes on the newer std::mutex.
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  set(avx2_options /arch:AVX2)
  set(avx512_options /arch:AVX512)
else()
  # Vectorised copies of small structs stall behind the kernels' stores; see copy_of in copies.h.
  # A conversion rounds after every step, as NumPy does.
  set(core_options -Wall -Wextra -fno-tree-slp-vectorize -ffp-contract=off)
  set(avx2_options -mavx2 -mf16c)
  set(avx512_options -mavx512bw -mavx512vl -mavx512vbmi)
  if(MSVC)
    list(TRANSFORM core_options PREPEND /clang:)
  endif()
endif()

# The core knows nothing of Python, so that it can be tested under sanitizers and emulators.
set(native ${CMAKE_CURRENT_SOURCE_DIR}/src/native)
file(GLOB core_sources CONFIGURE_DEPENDS ${native}/core/*.cpp ${native}/reorder/*.cpp)
add_library(core STATIC ${core_sources} ${native}/isa/portable.cpp ${native}/convert/converter.cpp
            ${native}/convert/ranges.cpp ${native}/convert/portable.cpp)
target_include_directories(core PUBLIC ${native})
target_link_libraries(core PUBLIC Threads::Threads)
target_compile_options(core PRIVATE ${core_options})

if(WIN32)
  target_sources(core PRIVATE ${native}/platform/windows.cpp)
  target_compile_definitions(core PUBLIC NOMINMAX)
elseif(APPLE)
  target_sources(core PRIVATE ${native}/platform/macos.cpp ${native}/platform/posix.cpp)
else()
  target_sources(core PRIVATE ${native}/platform/linux.cpp ${native}/platform/posix.cpp)
endif()

# The compiler is asked, as CMAKE_SYSTEM_PROCESSOR does not follow CMAKE_OSX_ARCHITECTURES.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#if !__x86_64__ && !_M_X64\n#error\n#endif\nint main() {}" FOR_X86_64)
check_cxx_source_compiles("#if !__aarch64__\n#error\n#endif\nint main() {}" FOR_ARM64)
if(FOR_X86_64)
  set(avx2_sources ${native}/isa/avx2.cpp ${native}/convert/avx2.cpp)
  set(avx512_sources ${native}/isa/avx512.cpp ${native}/convert/avx512.cpp)
  target_sources(core PRIVATE ${native}/platform/x86_64.cpp ${native}/isa/sse2.cpp
                 ${native}/convert/sse2.cpp ${avx2_sources} ${avx512_sources})
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "${avx2_options}")
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS "${avx512_options}")
elseif(FOR_ARM64)
  target_sources(core PRIVATE ${native}/platform/arm64.cpp ${native}/isa/neon.cpp
                 ${native}/convert/neon.cpp)
else()
  message(WARNING "Only the portable kernels are built: the others need x86-64 alone, or arm64 alone")
  target_sources(core PRIVATE ${native}/platform/portable.cpp)
endif()

if(SKBUILD OR nanobind_DIR)  # tests/native/run gives the latter
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
               ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS ${native}/python/*.cpp)
  # threadpoolctl finds libraries by file name, hence the long one. NOMINSIZE drops nanobind's -Os.
  # A small call passes through many small functions in many files, which LTO must inline.
  # Where it stops short whatever its limits, a function is marked TILEFILL_FLATTEN.
  nanobind_add_module(_tilefill_native STABLE_ABI FREE_THREADED NOMINSIZE LTO ${binding_sources})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(_tilefill_native PRIVATE -O2 -fno-plt --param=max-inline-insns-auto=80
                           -fno-tree-loop-distribute-patterns)
    target_link_options(_tilefill_native PRIVATE --param=inline-unit-growth=400)
  endif()
  target_precompile_headers(_tilefill_native PRIVATE ${native}/python/bindings.h)
  set_source_files_properties(${native}/python/module.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(_tilefill_native PRIVATE core)
  # On Windows, the target Python::NumPy would tie the extension to this version of Python.
  target_include_directories(_tilefill_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
  install(TARGETS _tilefill_native LIBRARY DESTINATION tilefill)
endif()

if(NOT SKBUILD AND UNIX)  # it fences its memory with mprotect
  file(GLOB stress_sources CONFIGURE_DEPENDS tests/native/*.cpp)
  add_executable(stress ${stress_sources})
  target_link_libraries(stress PRIVATE core)
endif()
