# The C modules of the three rocks, for the checkout's own scripts. LuaRocks builds them by itself.

# A module that `require` loads. It takes Lua's functions from the program that loads it, which
# Windows allows only by way of Lua's DLL.
function(add_lua_module name folder source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE $<$<BOOL:${WIN32}>:${LUA_LIBRARY}>)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

add_lua_module(core microtask csrc/microtask.c)
target_link_libraries(core PRIVATE ${system_libraries})
add_lua_module(worker_threads microtask/worker csrc/worker/threads/threads.c)
set_target_properties(worker_threads PROPERTIES OUTPUT_NAME threads)
target_link_libraries(worker_threads PRIVATE ${system_libraries})

if(WIN32)
  return()
endif()

# These modules are little but calls of the Lua API, so it pays to call that with no stub between.
add_compile_options(-fno-plt)

# Three of the I/O rock's modules must outlive the state. One has a signal handler, one may leave a
# thread of libcurl's looking up a name, and one has given OpenSSL its functions.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_lua_module(posix microtask/io csrc/io/posix/posix.c)
  target_link_options(posix PRIVATE LINKER:-z,nodelete)
endif()

find_package(CURL 7.87)
find_package(ZLIB)
find_library(BROTLI_LIBRARY brotlidec)
if(CURL_FOUND AND ZLIB_FOUND AND BROTLI_LIBRARY)
  add_lua_module(curl microtask/io csrc/io/fetch/curl.c)
  target_link_libraries(curl PRIVATE CURL::libcurl ZLIB::ZLIB ${BROTLI_LIBRARY})
  target_link_options(curl PRIVATE LINKER:-z,nodelete)
endif()

find_package(OpenSSL 3.0)
find_library(IDN2_LIBRARY idn2)
if(OPENSSL_FOUND AND IDN2_LIBRARY)
  add_lua_module(openssl microtask/io csrc/io/tls/openssl.c)
  target_link_libraries(openssl PRIVATE OpenSSL::SSL ${IDN2_LIBRARY})
  target_link_options(openssl PRIVATE LINKER:-z,nodelete)
endif()

add_lua_module(fields microtask/io csrc/io/message/fields.c)
add_lua_module(codec microtask/io csrc/io/json/codec.c)
target_link_libraries(codec PRIVATE m)

# The HTTP rock's modules. llhttp's sources, if those are what there is, keep their own warnings.
separate_arguments(llhttp UNIX_COMMAND "${MICROTASK_LLHTTP}")
if(llhttp)
  set(llhttp_sources ${llhttp})
  set(llhttp_options ${llhttp})
  set(llhttp_libraries ${llhttp})
  list(FILTER llhttp_sources INCLUDE REGEX "\\.c$")
  list(FILTER llhttp_options INCLUDE REGEX "^-[DIi]")
  list(FILTER llhttp_libraries INCLUDE REGEX "^-[Ll]")
  set_source_files_properties(${llhttp_sources} PROPERTIES COMPILE_OPTIONS -w)
  add_lua_module(wire microtask/http "csrc/http/wire.c;${llhttp_sources}")
  target_compile_options(wire PRIVATE -fvisibility=hidden ${llhttp_options})
  target_link_libraries(wire PRIVATE ${llhttp_libraries} OpenSSL::Crypto)
endif()

find_library(NGHTTP2_LIBRARY nghttp2)
find_path(NGHTTP2_INCLUDE_DIR nghttp2/nghttp2.h)
if(NGHTTP2_LIBRARY AND NGHTTP2_INCLUDE_DIR)
  add_lua_module(nghttp2 microtask/http csrc/http/h2/nghttp2.c)
  target_compile_options(nghttp2 PRIVATE -fvisibility=hidden)
  target_include_directories(nghttp2 SYSTEM PRIVATE ${NGHTTP2_INCLUDE_DIR})
  target_link_libraries(nghttp2 PRIVATE ${NGHTTP2_LIBRARY})
endif()

find_library(BROTLI_ENCODER_LIBRARY brotlienc)
if(ZLIB_FOUND AND BROTLI_ENCODER_LIBRARY)
  add_lua_module(encoder microtask/http csrc/http/encoder.c)
  target_link_libraries(encoder PRIVATE ZLIB::ZLIB ${BROTLI_ENCODER_LIBRARY})
endif()
