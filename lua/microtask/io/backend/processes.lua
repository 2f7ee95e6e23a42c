-- Starting child processes, and signalling them.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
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
---@field terminal boolean? it stays in our session and group; otherwise it leads its own
---@field killAfterMs number

---@class microtask.Process
---@field pid integer
---@field exit microtask.Exit?
---@field pipes table<integer, microtask.Transport> by the place in `stdio`
---@field package leadsGroup boolean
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
  local record = posix.newChild(self.leadsGroup, launch.killAfterMs)
  local handle, pid
  local function release()
    handles.releasesAtExit[release] = nil
    handles.close(handle)
    posix.giveBackSignal(SIGCHLD)
    record:abandon()
  end
  handle, pid = posix.takeSignal(SIGCHLD, uv.spawn, launch.argv[1], options, function(code, signal)
    record:forget()
    release()
    local name = signal ~= 0 and (signals.names[signal] or ("SIG" .. signal)) or nil
    self.exit = { ok = code == 0 and not name, code = not name and code or nil, signal = name }
    onExit()
  end)
  if not handles.guard(handle) then
    return pid
  end
  handle:unref()
  record:setPid(pid)
  self.pid, handles.releasesAtExit[release] = pid, true
end

--- Raises an IOError if the program cannot be started.
---@param launch microtask.Launch
---@param onExit fun() called from the poller
---@return microtask.Process
function processes.start(launch, onExit)
  handles.checkOpen()
  local self = setmetatable({ pipes = {}, leadsGroup = not launch.terminal }, processMeta)
  local theirs, ours, message = makePipes(launch.stdio)
  message = message or spawn(self, launch, theirs, onExit)
  for index, descriptor in pairs(ours) do
    uv.fs_close(theirs[index])
    if message then
      uv.fs_close(descriptor)
    else
      local name = ("%s of %s"):format(processes.STREAMS[index], launch.argv[1])
      self.pipes[index] = socket.fromPipe(descriptor, name, index == 1 and "w" or "r")
    end
  end
  if message then
    error(
      failures.fromLuv(
        "spawn " .. launch.argv[1] .. (launch.cwd and " in " .. launch.cwd or ""),
        message
      )
    )
  end
  return self
end

return processes
