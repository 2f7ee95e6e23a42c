-- Nanoseconds for each of 10,000 small requests, 50 at a time: fetch.lua microtask|node

local fetch = require "microtask.fetch"
local microtask = require "microtask"
local process = require "microtask.process"

local await = microtask.await

local REQUESTS, AT_ONCE = 10000, 50
local SCRIPT = arg[0]:gsub("lua$", "js")

local server <close> = process.spawn { "node", SCRIPT }
local url = await(server.stdout:readLine())

if arg[1] == "node" then
  print(await(process.run { "node", SCRIPT, url, tostring(REQUESTS), tostring(AT_ONCE) }).stdout)
  return
end

local start = microtask.now()
await(microtask.group(function(g)
  for _ = 1, AT_ONCE do
    g:spawn(function()
      for _ = 1, REQUESTS // AT_ONCE do
        assert(await(await(fetch(url)):text()) == "hello")
      end
    end)
  end
end))
print((microtask.now() - start) * 1e6 / REQUESTS)
