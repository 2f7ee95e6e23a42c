cmake_minimum_required(VERSION 3.18)

file(STRINGS csrc/include/microtask.h version_line REGEX "^#define MT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
# A version in `project` would become that of a parent which has none.
project(microtask LANGUAGES C)
set(PROJECT_VERSION ${version})
string(REGEX MATCH "^[0-9]+" PROJECT_VERSION_MAJOR ${version})
set(PROJECT_DESCRIPTION "An async runtime for Lua with JavaScript's promise and microtask model")

include(cmake/lua.cmake)
if(NOT WIN32)
  find_package(Threads REQUIRED)
  set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

# Inside a parent's build there is only the library, compiled with the parent's flags.
if(NOT PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  include(cmake/library.cmake)
  return()
endif()

option(MICROTASK_STRICT "Treat warnings as errors" OFF)
option(MICROTASK_TESTS "Build the test programs and the example host" OFF)
set(MICROTASK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(MICROTASK_LLHTTP "" CACHE STRING "What scripts/find-llhttp prints, to build the HTTP module")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)

if(NOT MSVC)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${MICROTASK_STRICT}>:-Werror>)
endif()
if(MICROTASK_SANITIZE)
  add_compile_options(-fsanitize=${MICROTASK_SANITIZE} -fno-sanitize-recover=all -UNDEBUG)
  add_compile_definitions(MICROTASK_DEBUG)
  add_link_options(-fsanitize=${MICROTASK_SANITIZE})
endif()

include(cmake/modules.cmake)
include(cmake/library.cmake)
include(cmake/install.cmake)

if(MICROTASK_TESTS)
  add_subdirectory(spec/host)
  if(UNIX)
    add_subdirectory(examples/embed)
  endif()
endif()
