rockspec_format = "3.0"
package = "microtask-io"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "Files, sockets, TLS, child processes, fetch and JSON for microtask",
  license = "MIT",
  labels = { "async", "http", "network" },
}

dependencies = { "lua >= 5.4, < 5.6", "microtask", "luv >= 1.44.2" }

supported_platforms = { "linux" }

external_dependencies = {
  BROTLI = { header = "brotli/decode.h", library = "brotlidec" },
  -- LuaRocks 3.8 would not find the header, which Debian has in a folder for each architecture.
  CURL = { library = "curl" },
  IDN2 = { header = "idn2.h", library = "idn2" },
  OPENSSL = { header = "openssl/ssl.h", library = "ssl" },
  YAJL = { header = "yajl/yajl_parse.h", library = "yajl" },
  ZLIB = { header = "zlib.h", library = "z" },
}

local function compile(source, libraries)
  return ("$(CC) $(CFLAGS) $(LIBFLAG) -I'$(LUA_INCDIR)' csrc/io/%s.c -o %s.so"):format(source, source:match "%w+$")
    .. libraries
end

local function with(name, libraries)
  return (" -I'$(@_INCDIR)' -L'$(@_LIBDIR)' -Wl,-rpath,'$(@_LIBDIR)' "):gsub("@", name) .. libraries
end

-- A signal handler, a thread that looks up a name, and what OpenSSL keeps, may outlive the state
-- that loaded their module.
local stay = " -Wl,-z,nodelete"
local decoders = with("ZLIB", "-lz") .. with("BROTLI", "-lbrotlidec")

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  build_command = (compile("posix/posix", " -pthread" .. stay) .. " && ")
    .. (compile("fetch/curl", with("CURL", "-lcurl") .. decoders .. stay) .. " && ")
    .. (compile("tls/openssl", with("OPENSSL", "-lssl -lcrypto") .. with("IDN2", "-lidn2") .. stay) .. " && ")
    .. compile("json/yajl", with("YAJL", "-lyajl -lm")),
  install = {
    lib = {
      ["microtask.io.curl"] = "curl.so",
      ["microtask.io.openssl"] = "openssl.so",
      ["microtask.io.posix"] = "posix.so",
      ["microtask.io.yajl"] = "yajl.so",
    },
    lua = {
      ["microtask.io.backend.changes"] = "lua/microtask/io/backend/changes.lua",
      ["microtask.io.backend.connections"] = "lua/microtask/io/backend/connections.lua",
      ["microtask.io.backend.datagrams"] = "lua/microtask/io/backend/datagrams.lua",
      ["microtask.io.backend.descriptors"] = "lua/microtask/io/backend/descriptors.lua",
      ["microtask.io.backend.draft"] = "lua/microtask/io/backend/draft.lua",
      ["microtask.io.backend.failures"] = "lua/microtask/io/backend/failures.lua",
      ["microtask.io.backend.file"] = "lua/microtask/io/backend/file.lua",
      ["microtask.io.backend.files"] = "lua/microtask/io/backend/files.lua",
      ["microtask.io.backend.handles"] = "lua/microtask/io/backend/handles.lua",
      ["microtask.io.backend.linger"] = "lua/microtask/io/backend/linger.lua",
      ["microtask.io.backend.listener"] = "lua/microtask/io/backend/listener.lua",
      ["microtask.io.backend.lookups"] = "lua/microtask/io/backend/lookups.lua",
      ["microtask.io.backend.opened"] = "lua/microtask/io/backend/opened.lua",
      ["microtask.io.backend.processes"] = "lua/microtask/io/backend/processes.lua",
      ["microtask.io.backend.readiness"] = "lua/microtask/io/backend/readiness.lua",
      ["microtask.io.backend.requests"] = "lua/microtask/io/backend/requests.lua",
      ["microtask.io.backend.signals"] = "lua/microtask/io/backend/signals.lua",
      ["microtask.io.backend.small_files"] = "lua/microtask/io/backend/small_files.lua",
      ["microtask.io.backend.socket"] = "lua/microtask/io/backend/socket.lua",
      ["microtask.io.backend.standard"] = "lua/microtask/io/backend/standard.lua",
      ["microtask.io.backend.timers"] = "lua/microtask/io/backend/timers.lua",
      ["microtask.io.bodies"] = "lua/microtask/io/bodies.lua",
      ["microtask.io.errors"] = "lua/microtask/io/errors.lua",
      ["microtask.io.fetch"] = "lua/microtask/io/fetch.lua",
      ["microtask.io.fetch.body"] = "lua/microtask/io/fetch/body.lua",
      ["microtask.io.fetch.client"] = "lua/microtask/io/fetch/client.lua",
      ["microtask.io.fetch.decoding"] = "lua/microtask/io/fetch/decoding.lua",
      ["microtask.io.fetch.exchange"] = "lua/microtask/io/fetch/exchange.lua",
      ["microtask.io.fetch.failure"] = "lua/microtask/io/fetch/failure.lua",
      ["microtask.io.fetch.framing"] = "lua/microtask/io/fetch/framing.lua",
      ["microtask.io.fetch.headers"] = "lua/microtask/io/fetch/headers.lua",
      ["microtask.io.fetch.parse_url"] = "lua/microtask/io/fetch/parse_url.lua",
      ["microtask.io.fetch.race"] = "lua/microtask/io/fetch/race.lua",
      ["microtask.io.fetch.redirects"] = "lua/microtask/io/fetch/redirects.lua",
      ["microtask.io.fetch.relay"] = "lua/microtask/io/fetch/relay.lua",
      ["microtask.io.fetch.request"] = "lua/microtask/io/fetch/request.lua",
      ["microtask.io.fetch.response"] = "lua/microtask/io/fetch/response.lua",
      ["microtask.io.fetch.security"] = "lua/microtask/io/fetch/security.lua",
      ["microtask.io.fetch.upload"] = "lua/microtask/io/fetch/upload.lua",
      ["microtask.io.fetch.url"] = "lua/microtask/io/fetch/url.lua",
      ["microtask.io.fs"] = "lua/microtask/io/fs.lua",
      ["microtask.io.fs.start_write"] = "lua/microtask/io/fs/start_write.lua",
      ["microtask.io.fs.trees"] = "lua/microtask/io/fs/trees.lua",
      ["microtask.io.fs.turns"] = "lua/microtask/io/fs/turns.lua",
      ["microtask.io.fs.watcher"] = "lua/microtask/io/fs/watcher.lua",
      ["microtask.io.fs.writing"] = "lua/microtask/io/fs/writing.lua",
      ["microtask.io.json"] = "lua/microtask/io/json.lua",
      ["microtask.io.luasocket"] = "lua/microtask/io/luasocket.lua",
      ["microtask.io.luasocket.call"] = "lua/microtask/io/luasocket/call.lua",
      ["microtask.io.luasocket.connecting"] = "lua/microtask/io/luasocket/connecting.lua",
      ["microtask.io.luasocket.functions"] = "lua/microtask/io/luasocket/functions.lua",
      ["microtask.io.luasocket.methods"] = "lua/microtask/io/luasocket/methods.lua",
      ["microtask.io.luasocket.names"] = "lua/microtask/io/luasocket/names.lua",
      ["microtask.io.luasocket.resolver"] = "lua/microtask/io/luasocket/resolver.lua",
      ["microtask.io.luasocket.senders"] = "lua/microtask/io/luasocket/senders.lua",
      ["microtask.io.luasocket.sharing"] = "lua/microtask/io/luasocket/sharing.lua",
      ["microtask.io.luasocket.waiting"] = "lua/microtask/io/luasocket/waiting.lua",
      ["microtask.io.messages"] = "lua/microtask/io/messages.lua",
      ["microtask.io.net"] = "lua/microtask/io/net.lua",
      ["microtask.io.net.acceptor"] = "lua/microtask/io/net/acceptor.lua",
      ["microtask.io.net.address"] = "lua/microtask/io/net/address.lua",
      ["microtask.io.net.connect"] = "lua/microtask/io/net/connect.lua",
      ["microtask.io.net.handled"] = "lua/microtask/io/net/handled.lua",
      ["microtask.io.net.handshake"] = "lua/microtask/io/net/handshake.lua",
      ["microtask.io.net.listen_options"] = "lua/microtask/io/net/listen_options.lua",
      ["microtask.io.net.server"] = "lua/microtask/io/net/server.lua",
      ["microtask.io.net.socket_stream"] = "lua/microtask/io/net/socket_stream.lua",
      ["microtask.io.net.udp"] = "lua/microtask/io/net/udp.lua",
      ["microtask.io.process"] = "lua/microtask/io/process.lua",
      ["microtask.io.process.child"] = "lua/microtask/io/process/child.lua",
      ["microtask.io.process.output"] = "lua/microtask/io/process/output.lua",
      ["microtask.io.start"] = "lua/microtask/io/start.lua",
      ["microtask.io.stream"] = "lua/microtask/io/stream.lua",
      ["microtask.io.stream.buffer"] = "lua/microtask/io/stream/buffer.lua",
      ["microtask.io.stream.lend"] = "lua/microtask/io/stream/lend.lua",
      ["microtask.io.stream.pipe"] = "lua/microtask/io/stream/pipe.lua",
      ["microtask.io.stream.reader"] = "lua/microtask/io/stream/reader.lua",
      ["microtask.io.stream.stall"] = "lua/microtask/io/stream/stall.lua",
      ["microtask.io.stream.takes"] = "lua/microtask/io/stream/takes.lua",
      ["microtask.io.stream.writer"] = "lua/microtask/io/stream/writer.lua",
      ["microtask.io.tls.cache"] = "lua/microtask/io/tls/cache.lua",
      ["microtask.io.tls.context"] = "lua/microtask/io/tls/context.lua",
      ["microtask.io.tls.files"] = "lua/microtask/io/tls/files.lua",
      ["microtask.io.tls.options"] = "lua/microtask/io/tls/options.lua",
      ["microtask.io.tls.outlet"] = "lua/microtask/io/tls/outlet.lua",
      ["microtask.io.tls.transport"] = "lua/microtask/io/tls/transport.lua",
      ["microtask.io.tls.trust"] = "lua/microtask/io/tls/trust.lua",
      ["microtask.io.types.curl"] = "lua/microtask/io/types/curl.lua",
      ["microtask.io.types.openssl"] = "lua/microtask/io/types/openssl.lua",
      ["microtask.io.types.posix"] = "lua/microtask/io/types/posix.lua",
      ["microtask.io.types.transport"] = "lua/microtask/io/types/transport.lua",
      ["microtask.io.types.yajl"] = "lua/microtask/io/types/yajl.lua",
    },
  },
  copy_directories = {},
}
