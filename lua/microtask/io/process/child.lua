-- Child processes. Each leads a process group, so that stopping it stops what it has started.

require "microtask.claim"()
local check = require "microtask.check"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local poller = require "microtask.poller"
local signals = require "microtask.io.backend.signals"
local socket = require "microtask.io.backend.socket"

local Promise, await, uv = microtask.Promise, microtask.await, poller.uv

local CHECK_EVERY_MS = 5
local STREAMS = { "stdin", "stdout", "stderr" }

---@class microtask.Exit
---@field ok boolean
---@field code integer? absent if a signal ended it
---@field signal string?

---@class microtask.Launch
---@field argv string[]
---@field cwd string?
---@field env string[]? each as NAME=VALUE
---@field stdio ("pipe"|"inherit"|"ignore")[]
---@field killAfterMs number

---@class microtask.Child: microtask.Wait
---@field pid integer?
---@field stdin microtask.Stream?
---@field stdout microtask.Stream?
---@field stderr microtask.Stream?
---@field package killAfterMs number
---@field package exit microtask.Exit?
---@field package exited microtask.Promise
---@field package stopped microtask.Promise?
local Child = {}
local childMeta = { __name = "Child", __index = Child }

---@return microtask.Promise exit a `microtask.Exit`
function Child:wait()
  check.self("wait", self, childMeta)
  return driver.noteSite(microtask.spawn(await, self.exited))
end

--- Signals the child's whole group.
---@param signal? string "SIGTERM" if absent
---@return boolean wasRunning
function Child:kill(signal)
  check.self("kill", self, childMeta)
  local number = signals.numbers[check.default(signal, "SIGTERM")]
  check.that("kill", 1, number, signals.EXPECTED)
  return not self.exit and uv.kill(-self.pid, number) ~= nil
end

--- Only our own child's end can be heard of, so the rest of its group is polled for.
---@param self microtask.Child
---@param resolve function
local function endGroup(self, resolve)
  local timer, deadline = handles.guard(uv.new_timer()), driver.realNow() + self.killAfterMs
  uv.kill(-self.pid, signals.numbers.SIGTERM)
  timer:start(1, CHECK_EVERY_MS, function()
    local isLate = driver.realNow() >= deadline
    local hasMembers = uv.kill(-self.pid, isLate and signals.numbers.SIGKILL or 0)
    if self.exit and (isLate or not hasMembers) then
      handles.close(timer)
      driver.queueCompletion(resolve)
    end
  end)
end

---@param self microtask.Child
local function closeStreams(self)
  for _, name in ipairs(STREAMS) do
    if self[name] then
      self[name]:close()
    end
  end
end

local children = {}

--- Ends the group with TERM and then KILL, even if its leader has gone.
---@param self microtask.Child
---@return microtask.Promise reaped
function children.stop(self)
  self.stopped = self.stopped or Promise.new(function(resolve)
    endGroup(self, resolve)
  end)
  return self.stopped
end

--- Stops the child if it is still running, and closes its streams.
---@return microtask.Promise reaped
function Child:close()
  check.self("close", self, childMeta)
  return microtask.shield(function()
    await(not self.exit and children.stop(self) or self.stopped)
    closeStreams(self)
  end)
end

---@param self microtask.Child
function childMeta.__close(self)
  await(self:close())
end

---@param modes string[]
---@return table<integer, integer> theirs, table<integer, integer> ours, string? message
local function makePipes(modes)
  local theirs, ours = {}, {}
  for index, mode in ipairs(modes) do
    if mode == "pipe" then
      local pipe, message = uv.pipe()
      if not pipe then
        return theirs, ours, message
      end
      theirs[index] = index == 1 and pipe.read or pipe.write
      ours[index] = index == 1 and pipe.write or pipe.read
    elseif mode == "inherit" then
      theirs[index] = index - 1
    end
  end
  return theirs, ours
end

---@param launch microtask.Launch
---@param stdio table<integer, integer>
---@param onExit fun(exit: microtask.Exit) called from the poller
---@return integer? pid, string? message
local function startProcess(launch, stdio, onExit)
  local arguments = table.move(launch.argv, 2, #launch.argv, 1, {})
  local options =
    { args = arguments, stdio = stdio, cwd = launch.cwd, env = launch.env, detached = true }
  local handle, pid
  -- In a group of its own it does not hear Ctrl-C, and would outlive us.
  local function terminate()
    uv.kill(-pid, signals.numbers.SIGTERM)
  end
  handle, pid = uv.spawn(launch.argv[1], options, function(code, signal)
    handles.releasesAtExit[terminate] = nil
    handles.close(handle)
    local name = signal ~= 0 and (signals.names[signal] or ("SIG" .. signal)) or nil
    onExit { ok = code == 0 and not name, code = not name and code or nil, signal = name }
  end)
  if not handles.guard(handle) then
    return nil, pid
  end
  handles.releasesAtExit[terminate] = true
  return pid
end

---@param self microtask.Child
---@param launch microtask.Launch
---@param onExit fun(exit: microtask.Exit)
local function startWithPipes(self, launch, onExit)
  local theirs, ours, message = makePipes(launch.stdio)
  if not message then
    self.pid, message = startProcess(launch, theirs, onExit)
  end
  for index, descriptor in pairs(ours) do
    uv.fs_close(theirs[index])
    local name = ("%s of %s"):format(STREAMS[index], launch.argv[1])
    self[STREAMS[index]] = socket.pipeStream(descriptor, index == 1 and "w" or "r", name, self.site)
  end
  if message then
    closeStreams(self)
    error(errors.fromLuv(self.what .. (launch.cwd and " in " .. launch.cwd or ""), message))
  end
end

--- The child is an operation of the current scope until it has been reaped.
---@param self microtask.Child
---@return fun() leave
local function joinScope(self)
  local leave, isCancelled
  microtask.cancellable(function(resolve)
    leave = resolve
    return function()
      isCancelled = true
      self:close():andThen(resolve)
      return true
    end
  end)
  return function()
    if not isCancelled then
      leave()
    end
  end
end

--- Raises an IOError if the program cannot be started.
---@param launch microtask.Launch
---@return microtask.Child
function children.start(launch)
  local isCancelled, reason = microtask.isCancelled()
  if isCancelled then
    error(reason, 0)
  end
  local exited, resolve = Promise.withResolvers()
  local self = setmetatable({ exited = exited, killAfterMs = launch.killAfterMs }, childMeta)
  self.what, self.site = "spawn " .. launch.argv[1], driver.callerSource()
  local leaveScope
  startWithPipes(self, launch, function(exit)
    self.exit = exit
    poller.endWait(self)
    driver.queueCompletion(function()
      resolve(exit)
      leaveScope()
    end)
  end)
  poller.beginWait(self)
  leaveScope = joinScope(self)
  return self
end

return children
