-- A server that saves uploads, plain or multipart: upload.lua FILE. It prints its port.

local fs = require "microtask.fs"
local http = require "microtask.http"
local microtask = require "microtask"

local await = microtask.await

local function save(stream)
  local file <close> = await(fs.open(arg[1], "w"))
  return tostring(await(stream:pipeTo(file)))
end

local routes = {}

routes["PUT /plain"] = function(request)
  return save(request.body)
end

routes["POST /multipart"] = function(request)
  local count
  for part in microtask.each(request:parts()) do
    count = save(part.body)
  end
  return count
end

print(http.serve({ port = 0, http2 = true, maxBodyBytes = math.huge }, http.router(routes)).port)
io.stdout:flush()
