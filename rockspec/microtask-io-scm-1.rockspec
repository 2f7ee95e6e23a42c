rockspec_format = "3.0"
package = "microtask-io"
version = "scm-1"

source = { url = "git+file://." }

description = {
  summary = "Files, sockets, child processes, fetch and JSON for microtask",
  license = "MIT",
  labels = { "async", "http", "network" },
}

dependencies = { "lua >= 5.4, < 5.5", "microtask", "luv >= 1.44.2", "dkjson >= 2.5" }

local compile = "$(CC) $(CFLAGS) $(LIBFLAG) -I'$(LUA_INCDIR)' csrc/io/"

-- The builtin type would install all of lua/, which holds the modules of both rocks.
build = {
  type = "command",
  build_command = compile .. "fetch/curl.c -o curl.so -lcurl && " .. compile .. "json/yajl.c -o yajl.so -lyajl -lm",
  install = {
    lib = { ["microtask.io.curl"] = "curl.so", ["microtask.io.yajl"] = "yajl.so" },
    lua = {
      ["microtask.io.address"] = "lua/microtask/io/address.lua",
      ["microtask.io.buffer"] = "lua/microtask/io/buffer.lua",
      ["microtask.io.child"] = "lua/microtask/io/child.lua",
      ["microtask.io.client"] = "lua/microtask/io/client.lua",
      ["microtask.io.errors"] = "lua/microtask/io/errors.lua",
      ["microtask.io.exchange"] = "lua/microtask/io/exchange.lua",
      ["microtask.io.fetch"] = "lua/microtask/io/fetch.lua",
      ["microtask.io.file"] = "lua/microtask/io/file.lua",
      ["microtask.io.fs"] = "lua/microtask/io/fs.lua",
      ["microtask.io.handles"] = "lua/microtask/io/handles.lua",
      ["microtask.io.json"] = "lua/microtask/io/json.lua",
      ["microtask.io.net"] = "lua/microtask/io/net.lua",
      ["microtask.io.process"] = "lua/microtask/io/process.lua",
      ["microtask.io.reader"] = "lua/microtask/io/reader.lua",
      ["microtask.io.request"] = "lua/microtask/io/request.lua",
      ["microtask.io.response"] = "lua/microtask/io/response.lua",
      ["microtask.io.server"] = "lua/microtask/io/server.lua",
      ["microtask.io.signals"] = "lua/microtask/io/signals.lua",
      ["microtask.io.socket"] = "lua/microtask/io/socket.lua",
      ["microtask.io.stream"] = "lua/microtask/io/stream.lua",
      ["microtask.io.upload"] = "lua/microtask/io/upload.lua",
      ["microtask.io.writer"] = "lua/microtask/io/writer.lua",
    },
  },
  copy_directories = {},
}
