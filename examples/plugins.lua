-- A plug-in host that reloads. Each plug-in has its own globals and its own modules, and closing
-- it in the middle of its work leaves nothing of it behind.
local microtask = require "microtask"

local FOLDER = arg[0]:gsub("%.lua$", "")

---@param name string
local function loadPlugin(name)
  local function log(text)
    print(("[%s] %s"):format(name, text))
  end
  local plugin = microtask.Realm.new {
    name = name,
    path = ("%s/%s/?.lua"):format(FOLDER, name),
    globals = { log = log },
    timeLimitMs = 1000,
  }
  -- The last searcher asks the host. Without it, a plug-in gets only what it is handed.
  table.remove(plugin.env.package.searchers)
  plugin.env.package.loaded.microtask = microtask
  plugin:eval "require 'init'"
  return plugin
end

local _ <close> = require("microtask.testing").virtualClock()
local clock, greeter = loadPlugin "clock", loadPlugin "greeter"
microtask.await(microtask.sleep(25))

print "reloading the clock"
clock:close()
clock = loadPlugin "clock"
microtask.await(microtask.sleep(15))

print "unloading"
clock:close()
greeter:close()
local _ = microtask.Promise.reject "the host's own failure"
print(select(2, pcall(microtask.run)).reason)

--> [greeter] hello, and no workers for me
--> [clock] tick 1
--> [clock] tick 2
--> reloading the clock
--> [clock] cleans up
--> [clock] tick 1
--> unloading
--> [clock] cleans up
--> the host's own failure
