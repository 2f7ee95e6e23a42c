-- Starting child processes, and signalling them.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local signals = require "microtask.io.backend.signals"
local socket = require "microtask.io.backend.socket"

local uv = handles.uv

local SIGCHLD = signals.numbers.SIGCHLD

---@class microtask.Exit
---@field ok boolean
---@field code integer? absent if a signal ended it
---@field signal string?

---@class microtask.Launch
---@field argv string[]
---@field cwd string?
---@field env string[]? each as NAME=VALUE
---@field stdio ("pipe"|"inherit"|"ignore"|integer)[] an integer is a descriptor of ours
---@field descriptors integer[]? of ours, for the numbers after those three
---@field terminal boolean? it stays in our session and group; otherwise it leads its own
---@field killAfterMs number

---@class microtask.Process
---@field pid integer
---@field exit microtask.Exit?
---@field pipes table<integer, microtask.Transport> by the place in `stdio`
---@field package name string of its program
---@field package leadsGroup boolean
---@field package record microtask.ChildRecord ends it if this state no longer can
---@field package handle any
---@field package waits microtask.Fifo of tables with the `resolve` and `reject` of an operation
local Process = {}
local processMeta = { __index = Process }

local processes = { STREAMS = { "stdin", "stdout", "stderr" } }

--- Signals the group that it leads, even after it has gone, or else the process alone.
---@param signal integer 0 only asks
---@return boolean isAnyLeft
function Process:signal(signal)
  if self.leadsGroup then
    return uv.kill(-self.pid, signal) ~= nil
  end
  return not self.exit and uv.kill(self.pid, signal) ~= nil
end

--- Sends SIGTERM, which neither the state's end nor the exit will then repeat.
function Process:terminate()
  self.record:terminate()
end

--- What is left of its group may now outlive this process.
function Process:forget()
  self.record:forget()
end

---@return microtask.Promise<microtask.Exit> exit
---@return fun(reason: any) fail ends this wait early
---@nodiscard
function Process:wait()
  local wait = {}
  local function leave()
    self.waits:remove(wait)
  end
  local exited = lowlevel.operation("wait for " .. self.name, function(resolve, reject)
    wait.resolve, wait.reject = resolve, reject
    if self.exit then
      resolve(self.exit)
    else
      self.waits:push(wait)
    end
    return leave
  end)
  return exited,
    function(reason)
      leave()
      if wait.reject then
        wait.reject(reason)
      end
    end
end

--- libuv reaps a child only while its handle is open.
---@param self microtask.Process
local function closeHandle(self)
  handles.close(self.handle)
  posix.giveBackSignal(SIGCHLD)
  if not self.exit then
    self.record:abandon()
  end
end

---@param self microtask.Process
---@param code integer
---@param signal integer
local function noteExit(self, code, signal)
  self.record:noteReaped()
  if signal == 0 then
    self.exit = { ok = code == 0, code = code }
  else
    self.exit = { ok = false, signal = signals.names[signal] or ("SIG" .. signal) }
  end
  lowlevel.close(self)
  for wait in self.waits.take, self.waits do
    wait.resolve(self.exit)
  end
end

---@param self microtask.Process
---@param reason any
local function failWaits(self, reason)
  for wait in self.waits.take, self.waits do
    wait.reject(errors.fromRaised("wait for " .. self.name, reason))
  end
end

---@param modes (string|integer)[]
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
    elseif mode ~= "ignore" then
      theirs[index] = mode == "inherit" and index - 1 or mode
    end
  end
  return theirs, ours
end

---@param self microtask.Process
---@param launch microtask.Launch
---@param stdio table<integer, integer>
---@param onExit fun()
---@return string? message
local function spawn(self, launch, stdio, onExit)
  local arguments = table.move(launch.argv, 2, #launch.argv, 1, {})
  local options = {
    args = arguments,
    stdio = stdio,
    cwd = launch.cwd,
    env = launch.env,
    detached = self.leadsGroup,
  }
  local callback = lowlevel.protect(function(code, signal)
    noteExit(self, code, signal)
    onExit()
  end, function(reason)
    failWaits(self, reason)
  end)
  local handle, result =
    posix.takeSignal(SIGCHLD, posix.callHidingDescriptors, uv.spawn, self.name, options, callback)
  -- After a failure too, luv has a handle, and `own` has the state's end deal with that in time.
  lowlevel.own(self, closeHandle, { endsWith = "state" })
  if not handle then
    lowlevel.disown(self)
    return result
  end
  self.record:setPid(result)
  self.handle, self.pid = handle, result
  handle:unref()
end

--- The number of a closed descriptor would be taken by one of the child's own pipes.
---@param launch microtask.Launch
---@return (string|integer)[] modes of all that the child is given
local function listModes(launch)
  local modes = { table.unpack(launch.stdio) }
  for _, descriptor in ipairs(launch.descriptors or {}) do
    local what = ("spawn %s with descriptor %d"):format(launch.argv[1], descriptor)
    failures.check(what, uv.fs_fstat(descriptor))
    modes[#modes + 1] = descriptor
  end
  return modes
end

--- Raises an IOError if the program cannot be started.
---@param launch microtask.Launch
---@param onExit fun() called from the poller
---@return microtask.Process
function processes.start(launch, onExit)
  lowlevel.checkOpen()
  local modes = listModes(launch)
  local self = { name = launch.argv[1], leadsGroup = not launch.terminal, pipes = {} }
  self.record, self.waits = posix.newChild(self.leadsGroup, launch.killAfterMs), lowlevel.newFifo()
  setmetatable(self, processMeta)
  local theirs, ours, message = makePipes(modes)
  message = message or spawn(self, launch, theirs, onExit)
  for index, descriptor in pairs(ours) do
    uv.fs_close(theirs[index])
    if message then
      uv.fs_close(descriptor)
    else
      local name = ("%s of %s"):format(processes.STREAMS[index], self.name)
      self.pipes[index] = socket.fromPipe(descriptor, name, index == 1 and "w" or "r")
    end
  end
  if message then
    error(
      failures.fromLuv(
        "spawn " .. self.name .. (launch.cwd and " in " .. launch.cwd or ""),
        message
      )
    )
  end
  return self
end

return processes
