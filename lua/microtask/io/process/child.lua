-- Child processes. Each leads a process group, so that stopping it stops what it has started.

local Output = require "microtask.io.process.output"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local processes = require "microtask.io.backend.processes"
local signals = require "microtask.io.backend.signals"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"
local timers = require "microtask.io.backend.timers"

local Promise, await, check = microtask.Promise, microtask.await, lowlevel.check

local CHECK_EVERY_MS = 5

---@class microtask.Child: microtask.Wait
---@field pid integer
---@field stdin microtask.Stream each of these three is there only if it is a pipe
---@field stdout microtask.Stream
---@field stderr microtask.Stream
---@field package process microtask.Process
---@field package outputs table<"stdout"|"stderr", microtask.ChildOutput>
---@field package killAfterMs number
---@field package exited microtask.Promise
---@field package stopped microtask.Promise?
local Child = {}
local childMeta = { __name = "Child", __index = Child }

---@param self microtask.Child
---@return microtask.Exit
local function waitForExit(self)
  local overflowed, _, reject = Promise.withResolvers()
  local outputs = self.outputs
  local _ <close> = outputs.stdout and outputs.stdout:keep(reject)
  local _ <close> = outputs.stderr and outputs.stderr:keep(reject)
  return await(Promise.race { self.exited, overflowed })
end

---@return microtask.Promise<microtask.Exit> exit a `microtask.Exit`
function Child:wait(...)
  check.self("wait", self, childMeta)
  check.noOptions("wait", 1, ...)
  return start(waitForExit, self)
end

--- Signals the child's whole group.
---@param signal? string "SIGTERM" if absent
---@return boolean wasRunning
function Child:kill(signal, ...)
  check.self("kill", self, childMeta)
  check.noOptions("kill", 2, ...)
  local number = signals.numbers[check.default(signal, "SIGTERM")]
  check.that("kill", 1, number, signals.EXPECTED)
  return not self.process.exit and self.process:signal(number)
end

--- Only our own child's end can be heard of, so the rest of its group is polled for.
---@param self microtask.Child
---@param resolve function
local function endGroup(self, resolve)
  local timer, deadline = timers.new(true), timers.now() + self.killAfterMs
  local function look()
    local isLate = timers.now() >= deadline
    local hasMembers = self.process:signal(isLate and signals.numbers.SIGKILL or 0)
    if self.process.exit and (isLate or not hasMembers) then
      timer:close()
      return lowlevel.queueCompletion(resolve)
    end
    timer:start(CHECK_EVERY_MS, look)
  end
  self.process:signal(signals.numbers.SIGTERM)
  timer:start(1, look)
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
function Child:close(...)
  check.self("close", self, childMeta)
  check.noOptions("close", 1, ...)
  return microtask.shield(function()
    await(not self.process.exit and children.stop(self) or self.stopped)
    for _, stream in pairs { self.stdin, self.stdout, self.stderr } do
      stream:close()
    end
  end)
end

---@param self microtask.Child
function childMeta.__close(self)
  await(self:close())
end

--- A program that reads only stdout would wait for ever for a child that has filled stderr.
---@param stdout microtask.ChildOutput
---@param stderr microtask.ChildOutput
local function keepWhileRead(stdout, stderr)
  function stdout.onFirstRead(reader)
    stderr:keep(function(failure)
      stdout:pause(reader)
      reader:finish(failure)
    end)
  end
end

---@param self microtask.Child
local function openStreams(self)
  self.outputs = {}
  for index, pipe in pairs(self.process.pipes) do
    local name = processes.STREAMS[index]
    self.outputs[name] = pipe.isReadable and Output.new(pipe) or nil
    self[name] = streams.new(self.outputs[name] or pipe, self.site)
  end
  if self.stdout and self.stderr then
    keepWhileRead(self.outputs.stdout, self.outputs.stderr)
  end
end

--- The child belongs to the current scope until it has been reaped. Raises an IOError if the
--- program cannot be started.
---@param launch microtask.Launch
---@return microtask.Child
function children.start(launch)
  local isCancelled, reason = microtask.isCancelled()
  if isCancelled then
    error(reason, 0)
  end
  local exited, resolve = Promise.withResolvers()
  local self = setmetatable({ exited = exited, killAfterMs = launch.killAfterMs }, childMeta)
  self.what, self.site = "spawn " .. launch.argv[1], lowlevel.callSite()
  local leaveScope
  self.process = processes.start(launch, function()
    lowlevel.endWait(self)
    lowlevel.queueCompletion(function()
      resolve(self.process.exit)
      leaveScope()
    end)
  end)
  self.pid = self.process.pid
  openStreams(self)
  lowlevel.beginWait(self)
  leaveScope = lowlevel.joinScope(function()
    return self:close()
  end)
  return self
end

return children
