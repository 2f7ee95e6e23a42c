-- What a worker's thread runs: it loads its module, and then answers calls until it is closed.

local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local await, CancelScope = microtask.await, microtask.CancelScope

--- The scopes of the calls that are running, by id.
---@type table<integer, microtask.CancelScope>
local scopes = {}

---@type string?, any
local moduleName, module

--- Only a worker whose maker runs under luacov has anything to send.
local function sendCoverage() end

---@param subject string|{ifDefined: string}|microtask.FunctionDescription
---@param ... any
---@return any ...
local function invoke(subject, ...)
  if not moduleName then
    return functions.rebuild(subject --[[@as microtask.FunctionDescription]])(...)
  end
  local isOptional = type(subject) == "table"
  local name = isOptional and subject.ifDefined or subject
  ---@type any
  local fn = type(module) == "table" and module[name]
  if lowlevel.check.isCallable(fn) then
    return fn(...)
  elseif not isOptional then
    local problem = ("the module '%s' has no function '%s'"):format(moduleName, name)
    error(microtask.newError("TypeError", problem))
  end
end

---@param id integer
---@param packed microtask.Packed
---@return any ...
local function perform(id, packed)
  scopes[id] = CancelScope.current()
  return invoke(copies.unpack(packed))
end

---@param id integer
---@param ended microtask.Promise
---@param state string
---@param ... any
local function reply(id, ended, state, ...)
  local scope = scopes[id]
  scopes[id] = nil
  sendCoverage()
  -- The pool's next call must not share its thread with the rest of this one. One wait is our own.
  if not moduleName and #microtask.inspect() > 1 then
    threads.reply("retiring", id, copies.pack "result")
  end
  if state == "fulfilled" then
    local ok, result = pcall(copies.pack, "result", ...)
    if ok then
      return threads.reply("fulfilled", id, result, not next(scopes))
    end
    return threads.reply("rejected", id, copies.packFailure(result))
  end
  local isCancelled, cancellation = scope:isCancelled()
  if isCancelled and rawequal(..., cancellation) then
    -- The maker has the reason itself, of which ours is only a copy.
    return threads.reply("cancel", id, copies.pack "result")
  end
  threads.reply("rejected", id, copies.packFailure(..., ended:traceback()))
end

---@param id integer
---@param packed microtask.Packed
local function answer(id, packed)
  local ended = lowlevel.spawnInScope(perform, id, packed)
  if ended:status() == "fulfilled" then
    return reply(id, ended, ended:status())
  end
  local function onEnded()
    reply(id, ended, ended:status())
  end
  ended:andThen(onEnded, onEnded)
end

--- Runs the loop until the worker is closed and has unwound, or else until the loop is empty.
---@param unwound microtask.Promise
---@return boolean isClosed
local function runUntilEmpty(unwound)
  ---@type boolean, any
  local ok, reason = pcall(await, unwound)
  if not ok and not (type(reason) == "table" and reason.name == "DeadlockError") then
    error(reason, 0)
  end
  return ok
end

local isTranscribing = false

--- A worker's `print` is left as it is until a trace of its maker's wants to hear it.
local function joinTraces()
  if not isTranscribing and threads.isTranscribed() then
    isTranscribing = true
    lowlevel.onOutput(threads.transcribe)
  end
end

--- The module is loaded at the top level, where it may await. Calls wait until that is done.
local function serve()
  local root, unwound = CancelScope.new()
  local callInRoot = await(root:spawn(lowlevel.captureContext))
  joinTraces()
  module = moduleName and callInRoot(require, moduleName)
  local stopWaiting
  lowlevel.operation("wait for the maker's next call", function(resolve)
    stopWaiting = resolve
  end)
  local function close()
    if not root:isCancelled() then
      -- A call that has answered may have left writes under way, which closing must not lose.
      local _ = lowlevel.finishWrites(threads.noteWrites)
      root:cancel(microtask.newError("AbortError", "the worker is closing"))
      root:finish(microtask.Promise.resolve())
    end
  end
  threads.listenAsWorker(function(kind, id, packed)
    if kind == "call" then
      joinTraces()
      callInRoot(answer, id, packed)
    elseif kind == "cancel" and scopes[id] then
      scopes[id]:cancel((copies.unpackFailure(packed)))
    elseif kind == "dropped" then
      stopWaiting()
    elseif kind == "close" then
      close()
    end
  end)
  if not runUntilEmpty(unwound) then
    close()
    await(unwound)
  end
  await(lowlevel.finishWrites())
end

---@param reason any
---@return microtask.Packed
local function packOwnFailure(reason)
  if type(reason) == "table" and rawget(reason, "name") == "UncaughtError" then
    return copies.packFailure(reason.reason, reason.message)
  end
  return copies.packFailure(reason, microtask.traceback(type(reason) == "string" and reason or "?"))
end

---@param name string empty for a worker of the pool
---@param folder string the main script's, or empty
---@param makerId string
---@param isCovered boolean
---@param number integer which no other thread of the process has
return function(name, folder, makerId, isCovered, number)
  moduleName = name ~= "" and name or nil
  lowlevel.joinProfiles(makerId, moduleName or "pool")
  local title = moduleName and ("the worker '%s'"):format(moduleName) or "a worker of the pool"
  lowlevel.prepareState(folder ~= "" and folder or nil, ("thread %d, in %s"):format(number, title))
  rawset(os, "exit", function()
    error("os.exit would end the whole process, and so is refused in a worker", 2)
  end)
  if isCovered then
    sendCoverage = require("microtask.worker.coverage").start()
  end
  local ok, result = xpcall(serve, packOwnFailure)
  sendCoverage()
  if not ok then
    -- The handler is not called when memory has run out.
    ---@type any
    local packed = type(result) == "userdata" and result or copies.packFailure(result)
    threads.reply("failed", 0, packed)
  end
end
