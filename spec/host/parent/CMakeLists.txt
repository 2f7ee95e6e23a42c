# A game's build, with its own Lua and its own target named core. scripts/check-install drives it.
cmake_minimum_required(VERSION 3.18)
project(parent LANGUAGES C CXX)
enable_testing()

file(GLOB lua_sources ${LUA_SOURCE}/*.c)
list(FILTER lua_sources EXCLUDE REGEX "/luac?\\.c$")
set_source_files_properties(${lua_sources} PROPERTIES LANGUAGE ${LUA_LANGUAGE})
add_library(lua STATIC ${lua_sources})
target_include_directories(lua PUBLIC ${LUA_SOURCE})
target_compile_definitions(lua PRIVATE LUA_USE_POSIX)

add_compile_options(-ffast-math -Wall -Werror -D_GNU_SOURCE)
set(MICROTASK_LUA_TARGET lua)
if(METHOD STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(microtask GIT_REPOSITORY ${MICROTASK_SOURCE} GIT_TAG HEAD)
  FetchContent_MakeAvailable(microtask)
else()
  add_subdirectory(${MICROTASK_SOURCE} microtask)
endif()

add_executable(core main.cpp)
target_compile_definitions(core PRIVATE LUA_IS_${LUA_LANGUAGE})
target_link_libraries(core PRIVATE microtask::microtask)

# The example is in C, and so cannot call a Lua that was built as C++.
if(LUA_LANGUAGE STREQUAL C)
  find_package(Threads REQUIRED)
  add_executable(game ${MICROTASK_SOURCE}/examples/embed/game.c)
  target_link_libraries(game PRIVATE microtask::microtask Threads::Threads)
endif()

get_directory_property(targets DIRECTORY ${microtask_BINARY_DIR} BUILDSYSTEM_TARGETS)
get_directory_property(tests DIRECTORY ${microtask_BINARY_DIR} TESTS)
get_directory_property(folders DIRECTORY ${microtask_BINARY_DIR} SUBDIRECTORIES)
get_target_property(options microtask INTERFACE_COMPILE_OPTIONS)
get_target_property(definitions microtask INTERFACE_COMPILE_DEFINITIONS)
if(NOT targets STREQUAL microtask OR tests OR folders OR options OR definitions OR CMAKE_BUILD_TYPE
   OR CMAKE_PROJECT_VERSION OR DEFINED LUA_INCLUDE_DIR)
  message(FATAL_ERROR "microtask has added more than its library")
endif()
