# The library for hosts. It holds the base rock's Lua modules too.
file(GLOB_RECURSE embedded_files RELATIVE ${PROJECT_SOURCE_DIR}/lua CONFIGURE_DEPENDS lua/*)
list(FILTER embedded_files EXCLUDE REGEX "^microtask/(io|http|types)/|^microtask/packing/[^f]|^microtask/cli(.lua|/(arguments|build|repl|show|standalone|terminal))")
list(TRANSFORM embedded_files PREPEND ${PROJECT_SOURCE_DIR}/lua/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded_files.inc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded_files}" -DFOLDER=${PROJECT_SOURCE_DIR}/lua
          -DOUTPUT=embedded_files.inc -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_paths} cmake/embed.cmake
  VERBATIM)

# A parent's Lua may be static, and a shared library would then have a second copy of it.
if(MICROTASK_LUA_TARGET)
  set(library_type STATIC)
else()
  set(library_type "")
endif()

add_library(microtask ${library_type} csrc/library.c csrc/worker/threads/threads.c embedded_files.inc)
add_library(microtask::microtask ALIAS microtask)
target_compile_definitions(microtask PRIVATE MICROTASK_LIBRARY=)
target_compile_features(microtask PRIVATE c_std_11)
# Games often build with -ffast-math, under which no test for NaN or infinity would work.
target_compile_options(microtask PRIVATE $<$<COMPILE_LANG_AND_ID:C,GNU,Clang,AppleClang>:-fno-fast-math>)
set_target_properties(microtask PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF C_STANDARD 11
                      WINDOWS_EXPORT_ALL_SYMBOLS ON VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(microtask PRIVATE ${PROJECT_BINARY_DIR}
                           PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_link_libraries(microtask PRIVATE ${system_libraries})

if(MICROTASK_LUA_TARGET)
  target_link_libraries(microtask PUBLIC ${MICROTASK_LUA_TARGET})
  include(${CMAKE_CURRENT_LIST_DIR}/lua_as_cxx.cmake)
else()
  target_include_directories(microtask SYSTEM PUBLIC $<BUILD_INTERFACE:${LUA_INCLUDE_DIR}>)
  target_link_libraries(microtask PUBLIC ${LUA_LIBRARIES})
endif()
