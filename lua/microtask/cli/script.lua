-- Running one chunk as the program, to the end of the process.

local exit = require "microtask.cli.exit"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local observer = require("microtask.core").observer
local session = require "microtask.cli.session"
local syntax = require "microtask.syntax"

local script = { hasEnded = false }

local DEADLOCK = 13

--- Gives the program the runtime's globals, and a `require` that finds `.alua` files.
---@param keepsGlobals? boolean those that are there already
function script.prepare(keepsGlobals)
  modules.shared.isCommand = true
  for name, value in pairs(require "microtask.base.globals") do
    _G[name] = keepsGlobals and rawget(_G, name) or value
  end
  syntax.install()
end

--- Closing the state first closes the variables of the main thread, and this is the outermost.
script.luvGuard = setmetatable({}, {
  __close = function()
    if package.loaded.luv then
      require("microtask.base.poller").finishClosing()
    end
  end,
})

--- A script that has caught the stop must not turn its failure into a success.
---@param status integer
local function forbidSuccess(status)
  local realExit = os.exit
  rawset(os, "exit", function(code, ...)
    local isSuccess = code == nil or code == true or code == 0
    return realExit(isSuccess and status or code, ...)
  end)
end

--- It is printed at once, since unwinding takes time. A trace ends with the first.
---@param outcome microtask.Outcome
local function reportFailure(outcome)
  if not script.hasEnded then
    script.hasEnded = true
    observer.tell("ended", outcome.status == DEADLOCK and "deadlock" or "failure", outcome.report)
    observer.tell "unwinding"
    forbidSuccess(outcome.status)
  end
  io.stdout:flush()
  io.stderr:write("microtask: ", outcome.report, "\n")
end

--- Runs the function, and then the loop. It never returns.
---@param fn function
function script.run(fn)
  local _ <close> = script.luvGuard
  local status, stop = session.run(function()
    fn()
    microtask.run()
  end, reportFailure)
  if not script.hasEnded then
    script.hasEnded = true
    local message = status ~= 0 and stop and stop.reason.message or nil
    observer.tell("ended", message and "stopped" or "done", message)
  end
  exit(status)
end

return script
