-- Child processes. Each leads a process group, so that stopping it stops what it has started.

local Output = require "microtask.io.process.output"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local processes = require "microtask.io.backend.processes"
local signals = require "microtask.io.backend.signals"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"

local await, check, realClock = microtask.await, lowlevel.check, lowlevel.realClock

local CHECK_EVERY_MS = 5

---@class microtask.Child
---@field pid integer
---@field stdin microtask.Stream each of these three is there only if it is a pipe
---@field stdout microtask.Stream
---@field stderr microtask.Stream
---@field package process microtask.Process
---@field package outputs table<"stdout"|"stderr", microtask.ChildOutput>
---@field package killAfterMs number
---@field package isStopping boolean?
local Child = {}
local childMeta = { __name = "Child", __index = Child }

---@param self microtask.Child
---@return microtask.Exit
local function waitForExit(self)
  local exited, fail = self.process:wait()
  local outputs = self.outputs
  local _ <close> = outputs.stdout and outputs.stdout:keep(fail)
  local _ <close> = outputs.stderr and outputs.stderr:keep(fail)
  return await(exited)
end

---@return microtask.Promise<microtask.Exit> exit a `microtask.Exit`
---@nodiscard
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

--- Ends the group with TERM and then KILL, even if its leader has gone.
---@param process microtask.Process
---@param killAfterMs number
local function endGroup(process, killAfterMs)
  local deadline = realClock:now() + killAfterMs
  process:terminate()
  pcall(await, realClock:timeout(killAfterMs, process.wait, process))
  -- Only our own child's end can be heard of, so the rest of its group is polled for.
  while process:signal(0) and realClock:now() < deadline do
    await(realClock:sleep(CHECK_EVERY_MS))
  end
  if realClock:now() >= deadline then
    process:signal(signals.numbers.SIGKILL)
  end
  await((process:wait()))
  process:forget()
end

---@param self microtask.Child
local function closeStreams(self)
  for _, stream in pairs { self.stdin, self.stdout, self.stderr } do
    stream:close()
  end
end

---@param self microtask.Child
---@return microtask.Promise stopped
local function stop(self)
  self.isStopping = true
  return microtask.spawn(function()
    endGroup(self.process, self.killAfterMs)
    closeStreams(self)
  end)
end

--- Stops the child if it is still running, and closes its streams.
---@return microtask.Promise reaped
function Child:close(...)
  check.self("close", self, childMeta)
  check.noOptions("close", 1, ...)
  return microtask.shield(function()
    await(lowlevel.close(self))
    closeStreams(self)
  end)
end

--- A refused await must not hide the error that is unwinding, as in a coroutine that `wrap` closes.
---@param self microtask.Child
---@param reason any
function childMeta.__close(self, reason)
  local closing = self:close()
  if reason == nil or lowlevel.canAwait() then
    await(closing)
  end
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
  local site = lowlevel.callSite()
  self.outputs = {}
  for index, pipe in pairs(self.process.pipes) do
    local name = processes.STREAMS[index]
    self.outputs[name] = pipe.isReadable and Output.new(pipe) or nil
    self[name] = streams.new(self.outputs[name] or pipe, site)
  end
  if self.stdout and self.stderr then
    keepWhileRead(self.outputs.stdout, self.outputs.stderr)
  end
end

local children = {}

--- For a child that has ended by itself. What it has left running in its group is let be.
---@param self microtask.Child
function children.release(self)
  if not self.isStopping then
    self.process:forget()
    lowlevel.disown(self)
  end
end

--- The child belongs to the current scope until it has been reaped. Raises an IOError if the
--- program cannot be started.
---@param launch microtask.Launch
---@param holdsGroup? boolean its group then belongs to the scope too, until `children.release`
---@return microtask.Child
function children.start(launch, holdsGroup)
  local isCancelled, reason = microtask.isCancelled()
  if isCancelled then
    error(reason, 0)
  end
  local self = setmetatable({ killAfterMs = launch.killAfterMs }, childMeta)
  self.process = processes.start(launch, function()
    if not holdsGroup then
      children.release(self)
    end
  end)
  self.pid = self.process.pid
  openStreams(self)
  return lowlevel.own(self, stop, { endsWith = "scope", what = "spawn " .. launch.argv[1] })
end

return children
