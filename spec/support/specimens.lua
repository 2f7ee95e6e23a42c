-- One real object of each kind, by the word that the reference has for that kind.
local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local http = require "microtask.http"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"
local worker = require "microtask.worker"

local await = microtask.await

local function nothing() end

local function closed(object)
  local _ <close> = object
  return object
end

local function addCore(objects)
  objects.promise = microtask.Promise.resolve()
  objects.generator = microtask.asyncGenerator(nothing)()
  objects.asynclocal = microtask.AsyncLocal.new()
  objects.handle = closed(microtask.setTimeout(nothing, 1))
  objects.clock = microtask.Clock.new()
  objects.weakref = microtask.WeakRef.new(objects)
  objects.registry = microtask.FinalizationRegistry.new(nothing)
  objects.queue = microtask.Queue.new()
  objects.guard = closed(objects.queue:suppress())
  objects.realm = closed(microtask.Realm.new { name = "specimen" })
  objects.channel = microtask.Channel.new()
  objects.semaphore = microtask.Semaphore.new(1)
  objects.permit = closed(await(objects.semaphore:acquire()))
  objects.pool = closed(microtask.Pool.new { open = nothing })
  objects.controller = microtask.AbortController.new()
  objects.controller:abort()
  objects.signal = objects.controller.signal
  await(microtask.group(function(group)
    objects.group, objects.scope = group, microtask.CancelScope.current()
  end))
end

local function addTools(objects)
  objects.virtualclock = closed(require("microtask.testing").virtualClock())
  objects.recording = closed(require("microtask.trace").start())
  objects.profile = closed(require("microtask.profile").start())
  objects.realClock = lowlevel.realClock
  objects.fifo = lowlevel.newFifo()
  objects.inbox = lowlevel.newInbox { what = "do nothing", onCancel = nothing }
  objects.workerChannel = closed(worker.channel())
  package.preload.specimen = load "return { start = function() end }"
  objects.worker = worker.spawn "specimen"
  objects.cluster = worker.cluster("specimen", { size = 1 })
  await(microtask.Promise.all { objects.worker:close(), objects.cluster:close() })
  package.preload.specimen = nil
end

local function addIo(objects)
  local directory <close> = support.directory()
  objects.file = closed(await(fs.open(directory.write("file", ""))))
  objects.watcher = closed(fs.watch(directory.path))
  objects.bound = closed(net.bind { port = 0 })
  objects.udp = closed(net.udp())
  objects.child = process.spawn { "true" }
  await(objects.child:wait())
  closed(objects.child)
end

local function addHttp(objects)
  objects.server = http.serve({ port = 0 }, function(request)
    if request.method == "GET" then
      return http.websocket(nothing, { protocols = { "chat" } })
    end
    objects.request, objects.parts = request, request:parts()
    objects.part = await(objects.parts:next()).value
    return "done"
  end)
  local url = web.url(objects.server)
  local form = { file = { filename = "name", bytes = "" } }
  objects.response = await(fetch(url, { method = "POST", form = form }))
  await(objects.response:text())
  objects.stream = closed(await(net.connect { port = objects.server.port }))
  objects.socket = await(http.connectWebSocket(url, { protocols = { "chat" } }))
  await(objects.socket:close())
  await(objects.server:shutdown())
end

--- Whatever was open has been closed again.
return function()
  local objects = {}
  for _, add in ipairs { addCore, addTools, addIo, addHttp } do
    add(objects)
  end
  return objects
end
