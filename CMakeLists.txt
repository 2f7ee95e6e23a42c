cmake_minimum_required(VERSION 3.18)

file(STRINGS csrc/include/microtask.h version_line REGEX "^#define MT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(microtask VERSION ${version} LANGUAGES C)

option(MICROTASK_STRICT "Treat warnings as errors" OFF)
set(MICROTASK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)

find_package(Lua 5.4 EXACT)
if(NOT LUA_FOUND)
  message(FATAL_ERROR "microtask needs Lua 5.4 and its headers (on Debian, liblua5.4-dev)")
endif()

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
target_link_libraries(core PRIVATE m)

find_package(CURL 7.85)
if(CURL_FOUND)
  add_lua_module(curl microtask/io csrc/fetch/curl.c)
  target_link_libraries(curl PRIVATE CURL::libcurl)
endif()
