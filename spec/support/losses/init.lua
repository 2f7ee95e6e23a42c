-- Counts the requests that are lost under load while a service is renewed or replaced. The load has
-- kept connections of both protocols, and new ones. `scripts/bench` runs these for longer.
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local service = require "spec.support.losses.service"
local worker = require "microtask.worker"

local await = microtask.await

local SERVICE = "spec.support.losses.service"
local PAUSE_MS = 50
local PROGRAM = ([[
  local service = require %q
  service.start(3)
  require("microtask.process").onSignal("SIGTERM", service.stop)
  print "ready"
  io.stdout:flush()
  require("microtask").run()
]]):format(SERVICE)

--- Gives the load's `answered`, `lost` and `causes`.
local function countUnderLoad(scheme, bound, times, disturb)
  local url = ("%s://127.0.0.1:%d/"):format(scheme, bound.port)
  local load <close> = process.spawn(
    { "node", "spec/support/losses/load.js", url },
    { stderr = "inherit" }
  )
  assert(await(load.stdout:readLine()) == "ready", "the load has not begun")
  for _ = 1, times do
    await(microtask.sleep(PAUSE_MS))
    disturb()
  end
  await(microtask.sleep(PAUSE_MS))
  await(load.stdin:shutdown())
  return json.decode(await(load.stdout:readLine()))
end

local losses = {}

function losses.overRenewals(times, tls)
  local bound <close> = net.bind { port = 0 }
  service.start(bound.descriptor, tls)
  local counts = countUnderLoad("https", bound, times, function()
    service.renew(tls)
  end)
  await(service.stop())
  return counts
end

function losses.overClusterRestarts(times, tls)
  local bound <close> = net.bind { port = 0 }
  local cluster <close> = worker.cluster(SERVICE, { size = 2 }, bound.descriptor, tls)
  local counts = countUnderLoad(tls and "https" or "http", bound, times, function()
    await(cluster:restart())
  end)
  await(cluster:close())
  return counts
end

--- As under systemd, each process has ended before the next one starts.
function losses.overProcessRestarts(times, lua)
  local bound <close> = net.bind { port = 0 }
  local function start()
    local options = { descriptors = { bound.descriptor }, stderr = "inherit" }
    local child = process.spawn({ lua, "-e", PROGRAM }, options)
    assert(await(child.stdout:readLine()) == "ready", "the service has not begun")
    return child
  end
  local child = start()
  local function stop()
    local _ <close> = child
    child:kill()
    assert(await(child:wait()).ok, "the service has failed")
  end
  local counts = countUnderLoad("http", bound, times, function()
    stop()
    child = start()
  end)
  stop()
  return counts
end

return losses
