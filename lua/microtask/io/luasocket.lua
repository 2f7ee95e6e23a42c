-- Makes LuaSocket and LuaSec suspend in place of blocking. Their objects stay their own, and only
-- the methods that wait are replaced: each tries the real one with no timeout, and awaits between
-- tries.

local Call = require "microtask.io.luasocket.call"
local check = require("microtask.lowlevel").check
local connecting = require "microtask.io.luasocket.connecting"
local debug = require "debug"
local functions = require "microtask.io.luasocket.functions"
local methods = require "microtask.io.luasocket.methods"
local names = require "microtask.io.luasocket.names"
local posix = require "microtask.io.posix"
local sharing = require "microtask.io.luasocket.sharing"

---@alias microtask.luasocket.Method fun(call: microtask.luasocket.Call, ...): ...

local STREAM = { receive = sharing.receive, send = sharing.send, accept = methods.read }
local TCP = {
  connect = connecting.connect,
  setpeername = connecting.connect,
  bind = connecting.withEachAddress,
  setsockname = connecting.withEachAddress,
}
local DATAGRAM = {
  receive = methods.read,
  receivefrom = methods.read,
  send = methods.write,
  sendto = methods.write,
}
local UDP = { setpeername = connecting.withEachAddress, setsockname = connecting.withEachAddress }

--- The replacements for each family of classes, by the start of their names in the registry.
---@type table<string, table<string, microtask.luasocket.Method>[]>
local REPLACEMENTS = {
  tcp = { STREAM, TCP },
  udp = { DATAGRAM, UDP },
  unixstream = { STREAM },
  unixdgram = { DATAGRAM },
  ["SSL:Connection"] = { STREAM, { dohandshake = methods.read } },
}

--- The modules and tables of methods that are done. busted may load LuaSocket anew.
---@type table<table, true>
local replaced = setmetatable({}, { __mode = "k" })

---@param class table<string, any> the `__index` of a kind of socket
---@param replacements table<string, microtask.luasocket.Method>[]
local function replaceMethods(class, replacements)
  local originals = Call.keepOriginals(class)
  methods.replaceBookkeeping(class, originals)
  for _, some in ipairs(replacements) do
    for name, method in pairs(some) do
      class[name] = class[name]
        and function(socket, ...)
          return method(Call.begin(originals, name, socket), ...)
        end
    end
  end
end

---@param target table
---@param replace fun(target: table, ...)
---@param ... any
local function replaceOnce(target, replace, ...)
  if not replaced[target] then
    replaced[target] = true
    replace(target, ...)
  end
end

---@class microtask.luasocket
local luasocket = {}

--- Call it before loading the libraries that use sockets. A second call does no harm.
function luasocket.install(...)
  check.noOptions("install", 1, ...)
  local socket = posix.callKeepingPipeAction(require, "socket")
  -- These two are optional, and each registers its classes as it is loaded.
  pcall(posix.callKeepingPipeAction, require, "socket.unix")
  pcall(posix.callKeepingPipeAction, require, "ssl.core")
  for name, metatable in pairs(debug.getregistry()) do
    local replacements = type(name) == "string" and REPLACEMENTS[name:match "^[^{]*"]
    if replacements then
      replaceOnce(metatable.__index, replaceMethods, replacements)
    end
  end
  replaceOnce(socket.dns, names.replaceFunctions)
  replaceOnce(socket, functions.replace)
end

return luasocket
