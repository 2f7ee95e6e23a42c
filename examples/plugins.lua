-- A plug-in host. Each plug-in has its own globals and its own queue, so the host decides who runs,
-- and can unload one in the middle of its work.
local microtask = require "microtask"

local SOURCES = {
  counter = [[
    spawn(function()
      for count = 1, 2 do log("count " .. await(count)) end
    end)
  ]],
  greedy = [[
    spawn(function()
      local _ <close> = setmetatable({}, { __close = function() log "cleans up" end })
      while true do log(await "wants more") end
    end)
  ]],
}

local function loadPlugin(name)
  local function log(text)
    print(("[%s] %s"):format(name, text))
  end
  local queue = microtask.Queue.new { policy = "explicit" }
  local realm = microtask.Realm.new { name = name, queue = queue, globals = { log = log } }
  realm:eval(SOURCES[name], "init.lua")
  return realm
end

local plugins = { loadPlugin "greedy", loadPlugin "counter" }
for round = 1, 2 do
  print("round " .. round .. ": one job each")
  for _, plugin in ipairs(plugins) do
    plugin:queue():runOne()
  end
end

print "unloading"
for _, plugin in ipairs(plugins) do
  plugin:close()
  plugin:queue():setPolicy "auto"
end
microtask.run()

--> round 1: one job each
--> [greedy] wants more
--> [counter] count 1
--> round 2: one job each
--> [greedy] wants more
--> [counter] count 2
--> unloading
--> [greedy] wants more
--> [greedy] cleans up
