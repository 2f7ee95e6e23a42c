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

--- The real methods of LuaSec's connections, by the `__index` that has ours.
---@type table<table, table<string, function>>
local tlsOriginals = setmetatable({}, { __mode = "k" })

---@param class table<string, any> the `__index` of a kind of socket
---@param replacements table<string, microtask.luasocket.Method>[]
local function replaceMethods(class, replacements)
  local originals = Call.keepOriginals(class)
  tlsOriginals[class] = class.dohandshake and originals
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

--- For a pool's `check`. It never waits, and the next `receive` misses nothing.
---@param socket any of LuaSocket's or LuaSec's
---@return boolean isIdle it is open, nothing has come, not even the end, and no call is using it
function luasocket.isIdle(socket, ...)
  check.noOptions("isIdle", 2, ...)
  local class = type(socket) == "userdata" and (getmetatable(socket) or {}).__index
  local isSocket = type(class) == "table" and class.getfd and class.dirty
  check.that("isIdle", 1, isSocket, "a socket of LuaSocket's or LuaSec's expected")
  local descriptor = math.floor(socket:getfd())
  if descriptor < 0 or socket:dirty() or sharing.isInUse(socket) then
    return false
  elseif not posix.isReadable(descriptor) then
    return true
  end
  -- TLS has messages of its own, such as session tickets, which only a read tells from data.
  local originals = tlsOriginals[class]
  return originals ~= nil and not methods.lookAhead(Call.begin(originals, "receive", socket))
end

return luasocket
