-- What the fuzzer's servers do with a request.
local http = require "microtask.http"
local microtask = require "microtask"

local await, sleep, yield = microtask.await, microtask.sleep, microtask.yield

local PLANNED = "a planned failure"
-- The server refuses these responses, as it should.
local EXPECTED = { PLANNED, "its content%-length", "the response's header", "not a header" }

local handlers = {}

function handlers.isExpected(reason)
  for _, pattern in ipairs(EXPECTED) do
    if tostring(reason):find(pattern) then
      return true
    end
  end
end

--- A response from a source has a mark, since only such a one may be cut short by its handler.
local function streamed(body, length)
  return { headers = { streamed = "yes", ["content-length"] = length }, body = body }
end

local function generate(fn)
  return microtask.asyncGenerator(fn)()
end

local function fail()
  error(PLANNED, 0)
end

local routes = {}

function routes.text(request)
  return await(request:text { maxBytes = 80000 })
end

function routes.json(request)
  return type(await(request:json()))
end

function routes.form(request)
  return tostring(next((await(request:form()))))
end

function routes.some(request)
  return await(request.body:read(2)) or ""
end

function routes.pipe(request)
  return streamed(request.body)
end

function routes.late(request)
  await(sleep(250))
  return routes.text(request)
end

function routes.long()
  return ("x"):rep(70000)
end

function routes.none(request)
  return { status = request.query.same and 304 or 204, body = "dropped" }
end

function routes.name(request)
  local name, value = next(request.query)
  return { headers = { [name or "connection"] = value or "close" }, body = "named" }
end

function routes.drip(request)
  local body = generate(function()
    yield "a"
    await(sleep(150))
    yield "b"
    return request.query.fail and fail()
  end)
  return streamed(body, (request.query.length or ""):match "^%d$")
end

routes.fail = fail

function routes.wait()
  await(microtask.nextTurn())
  fail()
end

--- It never ends by itself, and takes its time to unwind.
function routes.hang(_, run)
  run.mayLast = true
  pcall(await, sleep(math.huge))
  await(microtask.shield(sleep, 150))
  return "too late"
end

local function talk(socket)
  for message, kind in microtask.each(socket) do
    if message == "fail" then
      fail()
    elseif message == "close" then
      await(socket:close(4000, "asked"))
    elseif message == "hang" then
      await(sleep(math.huge))
    elseif message == "long" then
      socket:sendBinary(routes.long()):catch(type)
    else
      await(socket[kind == "binary" and "sendBinary" or "send"](socket, message))
    end
  end
end

--- Counts the calls that are under way.
local function counted(run, fn)
  local counter = setmetatable({}, {
    __close = function()
      run.callCount = run.callCount - 1
    end,
  })
  return function(subject)
    run.callCount = run.callCount + 1
    local _ <close> = counter
    return fn(subject, run)
  end
end

function routes.talk(_, run)
  run.mayLast = true
  return http.websocket(counted(run, talk))
end

--- Gives a handler that does all of the above, by the path.
function handlers.newVaried(run)
  local byPattern = {
    ["GET /:a/b/*"] = function(request)
      return request.params.a .. request.params["*"]
    end,
  }
  for name, route in pairs(routes) do
    byPattern["GET /" .. name] = counted(run, route)
    byPattern["POST /" .. name] = byPattern["GET /" .. name]
  end
  return http.router(byPattern)
end

local function describe(request, body)
  local lines = {}
  for name, value in pairs(request.headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  table.sort(lines)
  local head = table.concat(lines, "\n")
  assert(not head:find "[\0\r]", "a header has a forbidden byte")
  assert(not (request.path .. "/"):find "/%.%./" and not request.path:find "\0", "a bad path")
  return table.concat({ request.method, request.url, request.version, head, body }, "\n")
end

--- Gives a handler that adds each whole request, and each message, to `run.seen`.
function handlers.newRecorder(run)
  local function record(socket)
    for message in microtask.each(socket) do
      table.insert(run.seen, message)
    end
  end
  return counted(run, function(request)
    table.insert(run.seen, describe(request, await(request:text())))
    return request.path == "/talk" and http.websocket(counted(run, record)) or ""
  end)
end

return handlers
