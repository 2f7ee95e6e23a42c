# The executable. scripts/build-executable fetches the sources that are not ours, and runs this.
# It is compiled twice: the first copy counts what it does as it runs training/, and the compiler
# makes the second fast at that.
cmake_minimum_required(VERSION 3.18)
project(microtask_executable LANGUAGES C)

get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
include(libraries.cmake)

file(GLOB lua_sources ${LUA_SOURCES}/*.c)
list(FILTER lua_sources EXCLUDE REGEX "/luac?\\.c$")
file(GLOB own_sources ${root}/csrc/executable/*.c)
set(core_sources microtask.c worker/threads/threads.c)
set(network_sources io/posix/posix.c io/fetch/curl.c io/tls/openssl.c io/json/codec.c io/message/fields.c
                    http/wire.c http/h2/nghttp2.c http/encoder.c)
list(TRANSFORM core_sources PREPEND ${root}/csrc/)
list(TRANSFORM network_sources PREPEND ${root}/csrc/)
list(APPEND network_sources ${llhttp_sources})

# Rocks are found where Lua looks for them, and also where the main distributions put theirs.
foreach(folder /usr/local/share /usr/local/lib /usr/share)
  string(APPEND lua_path "${folder}/lua/5.4/?.lua;${folder}/lua/5.4/?/init.lua;")
endforeach()
foreach(folder /usr/local/lib /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64 /usr/lib)
  string(APPEND lua_cpath "${folder}/lua/5.4/?.so;")
endforeach()
file(CONFIGURE OUTPUT paths.h CONTENT [[
#define LUA_PATH_DEFAULT "${lua_path}./?.lua;./?/init.lua"
#define LUA_CPATH_DEFAULT "${lua_cpath}/usr/local/lib/lua/5.4/loadall.so;./?.so"
]])

set_source_files_properties(${lua_sources} PROPERTIES COMPILE_OPTIONS -include${PROJECT_BINARY_DIR}/paths.h)
set_source_files_properties(${core_sources} PROPERTIES COMPILE_DEFINITIONS MICROTASK_LIBRARY=)
set_source_files_properties(${own_sources} PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
set_source_files_properties(${network_sources} PROPERTIES COMPILE_OPTIONS -fstack-protector-strong)
add_compile_definitions(LUA_USE_LINUX LUA_COMPAT_5_3 NDEBUG)
include_directories(${LUA_SOURCES})

# Our modules' bytecode must come from this very Lua.
add_executable(lua ${lua_sources} ${LUA_SOURCES}/lua.c)
target_link_libraries(lua m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE modules CONFIGURE_DEPENDS ${root}/lua/*)
list(FILTER modules EXCLUDE REGEX "/lua/microtask/((io|http)/)?types/")
list(APPEND modules ${held_modules})

# GCC finds a file's counts by the name that it would give that file's dumps.
set(counts ${PROJECT_BINARY_DIR}/counts/)

# Adds the target NAME, compiled with any further options, and a rule that packs it as PACKED.
function(add_runtime name packed)
  add_executable(${name} ${lua_sources} ${own_sources} ${core_sources} ${network_sources})
  target_compile_options(${name} PRIVATE -O2 -fPIE -fno-plt -flto "SHELL:-dumpdir '${counts}'" ${ARGN})
  target_link_libraries(${name} PRIVATE held_libraries)
  target_link_options(${name} PRIVATE -O2 -pie -flto=auto -static-libgcc ${ARGN}
                      LINKER:--gc-sections,-z,relro,-z,now,-E
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/exports.map
                      LINKER:--script=${PROJECT_SOURCE_DIR}/archive.ld)
  add_custom_command(
    OUTPUT ${packed}
    COMMAND ${CMAKE_STRIP} -o ${name}.stripped $<TARGET_FILE:${name}>
    COMMAND $<TARGET_FILE:lua> -E ${PROJECT_SOURCE_DIR}/pack.lua ${root} ${LICENSES} ${name}.stripped ${modules}
    COMMAND ${CMAKE_COMMAND} -E rename ${name}.stripped ${packed}
    DEPENDS ${name} lua pack.lua ${LICENSES} ${modules}
    VERBATIM)
endfunction()

add_runtime(counting ${PROJECT_BINARY_DIR}/trainee -fprofile-generate)
add_custom_target(pack_trainee DEPENDS ${PROJECT_BINARY_DIR}/trainee)

# A change to our Lua alone leaves the counts as they are, and so costs no compiling.
file(GLOB training CONFIGURE_DEPENDS training/*)
add_custom_command(
  OUTPUT trained.h
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${counts}
  COMMAND env -i PATH=/usr/bin:/bin ./trainee ${PROJECT_SOURCE_DIR}/training/main.lua
  COMMAND ${CMAKE_COMMAND} -E touch trained.h
  DEPENDS counting ${training}
  VERBATIM)
add_custom_target(train DEPENDS trained.h)
add_dependencies(train pack_trainee)

# The core is little but calls of Lua's API, and GCC's own limits would leave most of them as calls.
set(inlining --param=max-inline-insns-auto=150 --param=inline-unit-growth=200
             --param=large-function-growth=1000 --param=large-function-insns=20000)

# What the training never ran is still compiled for speed, and its workers make the counts inexact.
# Unrolling, which a profile turns on, makes the file larger and no faster.
add_runtime(runtime ${OUTPUT} -fprofile-use -fprofile-partial-training -fprofile-correction ${inlining}
            -fno-unroll-loops -fno-peel-loops -fno-tree-vectorize)
# By way of this empty header, new counts have every file compiled again.
target_compile_options(runtime PRIVATE -include${PROJECT_BINARY_DIR}/trained.h)
add_dependencies(runtime train)
add_custom_target(pack ALL DEPENDS ${OUTPUT})
