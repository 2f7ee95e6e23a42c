cmake_minimum_required(VERSION 3.18)

file(STRINGS csrc/include/microtask.h version_line REGEX "^#define MT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(microtask VERSION ${version} LANGUAGES C
        DESCRIPTION "An async runtime for Lua 5.4 with JavaScript's promise and microtask model")

option(MICROTASK_STRICT "Treat warnings as errors" OFF)
option(MICROTASK_TESTS "Build the test programs and the example host" OFF)
set(MICROTASK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(MICROTASK_LLHTTP "" CACHE STRING "What scripts/find-llhttp prints, to build the HTTP module")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)

find_package(Lua 5.4 EXACT)
if(NOT LUA_FOUND)
  message(FATAL_ERROR "microtask needs Lua 5.4 and its headers (on Debian, liblua5.4-dev)")
endif()
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${MICROTASK_STRICT}>:-Werror>)
if(MICROTASK_SANITIZE)
  add_compile_options(-fsanitize=${MICROTASK_SANITIZE} -fno-sanitize-recover=all -UNDEBUG)
  add_compile_definitions(MICROTASK_DEBUG)
  add_link_options(-fsanitize=${MICROTASK_SANITIZE})
endif()

# A module that `require` loads. It takes Lua's functions from the program that loads it.
function(add_lua_module name folder source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${LUA_INCLUDE_DIR})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

add_lua_module(core microtask csrc/microtask.c)
target_link_libraries(core PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
add_lua_module(worker_threads microtask/worker csrc/worker/threads/threads.c)
set_target_properties(worker_threads PROPERTIES OUTPUT_NAME threads)
target_link_libraries(worker_threads PRIVATE Threads::Threads)

# Three of the I/O rock's modules must outlive the state. One has a signal handler, one may leave a
# thread of libcurl's looking up a name, and one has given OpenSSL its functions.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_lua_module(posix microtask/io csrc/io/posix/posix.c)
  target_link_options(posix PRIVATE LINKER:-z,nodelete)
endif()

find_package(CURL 7.85)
find_package(ZLIB)
find_library(BROTLI_LIBRARY brotlidec)
if(CURL_FOUND AND ZLIB_FOUND AND BROTLI_LIBRARY)
  add_lua_module(curl microtask/io csrc/io/fetch/curl.c)
  target_link_libraries(curl PRIVATE CURL::libcurl ZLIB::ZLIB ${BROTLI_LIBRARY})
  target_link_options(curl PRIVATE LINKER:-z,nodelete)
endif()

find_package(OpenSSL 3.0)
if(OPENSSL_FOUND)
  add_lua_module(openssl microtask/io csrc/io/tls/openssl.c)
  target_link_libraries(openssl PRIVATE OpenSSL::SSL)
  target_link_options(openssl PRIVATE LINKER:-z,nodelete)
endif()

find_library(YAJL_LIBRARY yajl)
find_path(YAJL_INCLUDE_DIR yajl/yajl_parse.h)
if(YAJL_LIBRARY AND YAJL_INCLUDE_DIR)
  add_lua_module(yajl microtask/io csrc/io/json/yajl.c)
  target_include_directories(yajl SYSTEM PRIVATE ${YAJL_INCLUDE_DIR})
  target_link_libraries(yajl PRIVATE ${YAJL_LIBRARY} m)
endif()

# The HTTP rock's module. llhttp's sources, if those are what there is, keep their own warnings.
separate_arguments(llhttp UNIX_COMMAND "${MICROTASK_LLHTTP}")
if(llhttp)
  set(llhttp_sources ${llhttp})
  set(llhttp_options ${llhttp})
  set(llhttp_libraries ${llhttp})
  list(FILTER llhttp_sources INCLUDE REGEX "\\.c$")
  list(FILTER llhttp_options INCLUDE REGEX "^-[DIi]")
  list(FILTER llhttp_libraries INCLUDE REGEX "^-[Ll]")
  set_source_files_properties(${llhttp_sources} PROPERTIES COMPILE_OPTIONS -w)
  add_lua_module(wire microtask/http "csrc/http/wire/wire.c;${llhttp_sources}")
  target_compile_options(wire PRIVATE -fvisibility=hidden ${llhttp_options})
  target_link_libraries(wire PRIVATE ${llhttp_libraries} wslay OpenSSL::Crypto)
endif()

# The library for hosts holds the base rock's Lua modules too.
file(GLOB_RECURSE embedded_files RELATIVE ${PROJECT_SOURCE_DIR}/lua CONFIGURE_DEPENDS lua/*)
list(FILTER embedded_files EXCLUDE REGEX "^meta/|^microtask/(io|http)/|^microtask/cli(.lua|/(arguments|repl|standalone|terminal))")
list(TRANSFORM embedded_files PREPEND ${PROJECT_SOURCE_DIR}/lua/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded_files.inc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded_files}" -DFOLDER=${PROJECT_SOURCE_DIR}/lua
          -DOUTPUT=embedded_files.inc -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_paths} cmake/embed.cmake
  VERBATIM)

add_library(microtask csrc/library.c csrc/worker/threads/threads.c embedded_files.inc)
target_compile_definitions(microtask PRIVATE MICROTASK_LIBRARY=)
add_library(microtask::microtask ALIAS microtask)
set_target_properties(microtask PROPERTIES POSITION_INDEPENDENT_CODE ON
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(microtask PRIVATE ${PROJECT_BINARY_DIR}
                           PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_include_directories(microtask SYSTEM PUBLIC $<BUILD_INTERFACE:${LUA_INCLUDE_DIR}>)
target_link_libraries(microtask PUBLIC ${LUA_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})

include(cmake/install.cmake)

if(MICROTASK_TESTS)
  add_subdirectory(spec/host)
  add_subdirectory(examples/embed)
endif()
