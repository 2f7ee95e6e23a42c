-- Running one chunk as the program, to the end of the process.

require "microtask.base.claim"()
local exit = require "microtask.cli.exit"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local observer = require("microtask.core").observer
local session = require "microtask.cli.session"
local syntax = require "microtask.syntax"

local script = { hasEnded = false }

local ENDINGS = { [0] = "done", [13] = "deadlock" }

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

--- Runs the function, and then the loop. It never returns.
---@param fn function
function script.run(fn)
  local _ <close> = script.luvGuard
  local outcome = session.run(function()
    fn()
    microtask.run()
  end)
  local stop = not outcome.report and outcome.status ~= 0 and outcome.stop
  local ending = stop and "stopped" or ENDINGS[outcome.status] or "failure"
  observer.tell("ended", ending, stop and stop.reason.message or outcome.report)
  script.hasEnded = true
  exit(outcome.status, outcome.report)
end

return script
