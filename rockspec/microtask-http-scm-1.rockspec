rockspec_format = "3.0"
package = "microtask-http"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "An HTTP server, a router and WebSockets for microtask",
  license = "MIT",
  labels = { "async", "http", "web" },
}

dependencies = { "lua >= 5.4, < 5.6", "microtask", "microtask-io" }

supported_platforms = { "linux" }

-- llhttp is no library on Debian 12, so scripts/find-llhttp looks for that.
external_dependencies = {
  OPENSSL = { header = "openssl/evp.h", library = "crypto" },
  WSLAY = { header = "wslay/wslay.h", library = "wslay" },
}

local function with(name, libraries)
  return (" -I'$(@_INCDIR)' -L'$(@_LIBDIR)' -Wl,-rpath,'$(@_LIBDIR)' "):gsub("@", name) .. libraries
end

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  build_command = "mkdir -p build && sh scripts/find-llhttp build/llhttp >build/llhttp.arguments"
    .. " && $(CC) $(CFLAGS) $(LIBFLAG) -fvisibility=hidden -I'$(LUA_INCDIR)' csrc/http/wire/wire.c"
    .. " @build/llhttp.arguments -o wire.so"
    .. with("OPENSSL", "-lcrypto")
    .. with("WSLAY", "-lwslay"),
  install = {
    lib = { ["microtask.http.wire"] = "wire.so" },
    lua = {
      ["microtask.http.body"] = "lua/microtask/http/body.lua",
      ["microtask.http.connection"] = "lua/microtask/http/connection.lua",
      ["microtask.http.endings"] = "lua/microtask/http/endings.lua",
      ["microtask.http.exchange"] = "lua/microtask/http/exchange.lua",
      ["microtask.http.headers"] = "lua/microtask/http/headers.lua",
      ["microtask.http.public"] = "lua/microtask/http/public.lua",
      ["microtask.http.request"] = "lua/microtask/http/request.lua",
      ["microtask.http.responses"] = "lua/microtask/http/responses.lua",
      ["microtask.http.router"] = "lua/microtask/http/router.lua",
      ["microtask.http.sending"] = "lua/microtask/http/sending.lua",
      ["microtask.http.service"] = "lua/microtask/http/service.lua",
      ["microtask.http.timeouts"] = "lua/microtask/http/timeouts.lua",
      ["microtask.http.types.wire"] = "lua/microtask/http/types/wire.lua",
      ["microtask.http.websocket.client"] = "lua/microtask/http/websocket/client.lua",
      ["microtask.http.websocket.closing"] = "lua/microtask/http/websocket/closing.lua",
      ["microtask.http.websocket.handler"] = "lua/microtask/http/websocket/handler.lua",
      ["microtask.http.websocket.link"] = "lua/microtask/http/websocket/link.lua",
      ["microtask.http.websocket.options"] = "lua/microtask/http/websocket/options.lua",
      ["microtask.http.websocket.origins"] = "lua/microtask/http/websocket/origins.lua",
      ["microtask.http.websocket.socket"] = "lua/microtask/http/websocket/socket.lua",
      ["microtask.http.websocket.upgrade"] = "lua/microtask/http/websocket/upgrade.lua",
    },
  },
  copy_directories = {},
}
