-- The section for HTTP and WebSocket. Each server has the first core, and its load the second.
local fs = require "microtask.fs"
local measure = require "bench.measure"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"

local await, row, must = microtask.await, measure.row, measure.must

local FOLDER = "build/bench"
local CERTIFICATE = FOLDER .. "/localhost.pem"
local CLIENTS = "lua5.4 bench/workloads/clients.lua %s %d %d"
local ROUNDS, CONNECTIONS, IDLE_CONNECTIONS = measure.limitRounds(7), 64, 10000
local NAMES = { "microtask", "Node", "Bun", "nginx, Lua" }
local SERVERS = {
  "lua5.4 bin/microtask bench/workloads/server.lua %s",
  "node bench/workloads/server.js %s",
  "$BUN bench/workloads/server.js %s",
  "/usr/sbin/nginx -e stderr -p " .. FOLDER .. " -c nginx.conf",
}
local MICROSECONDS = { us = 1, ms = 1e3, s = 1e6 }

--- Starts a command on one core, and waits for its first line.
---@param core integer
---@param command string
---@return any child, string line
local function start(core, command)
  local line = ("ulimit -n %d; exec taskset -c %d %s"):format(2 * IDLE_CONNECTIONS, core, command)
  local child = process.spawn({ "sh", "-c", line }, { stderr = "inherit" })
  return child, (assert(await(child.stdout:readLine()), command .. " has failed"))
end

local function prepare()
  await(fs.mkdir(FOLDER, { recursive = true }))
  local openssl =
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
  measure.output(("%s -keyout %s -out %s"):format(openssl, CERTIFICATE, CERTIFICATE))
  local free <close> = net.listen({ port = 0 }, print)
  local template = await(fs.readFile "bench/workloads/nginx.conf")
  await(fs.writeFile(FOLDER .. "/nginx.conf", (template:gsub("PORT", free.port))))
end

---@param url string
---@param seconds integer
---@return number rate, number slowest the 99th percentile, in microseconds
---@return integer count
local function runWrk(url, seconds)
  local text = measure.output(
    ("taskset -c 1 wrk -t1 -c%d -d%d --latency %s"):format(CONNECTIONS, seconds, url)
  )
  assert(not text:find "Non%-2xx" and not text:find "Socket errors", text)
  local slowest, unit = text:match "99%%%s+([%d.]+)(%a+)"
  return tonumber(text:match "Requests/sec:%s*([%d.]+)"),
    slowest * MICROSECONDS[unit],
    tonumber(text:match "(%d+) requests in")
end

---@param scheme string
---@return fun(port: string): number, number
local function requesting(scheme)
  return function(port)
    local url = ("%s://127.0.0.1:%s/users/7"):format(scheme, port)
    runWrk(url, 1)
    return runWrk(url, 2)
  end
end

---@param port string
---@return number rate
local function echoing(port)
  return tonumber(measure.output("taskset -c 1 " .. CLIENTS:format("echo", port, CONNECTIONS)))
end

--- The contenders take turns. A ratio is the median of those of the rounds, since the machine's
--- speed changes more between rounds than within one.
---@param label string
---@param workload string
---@param load fun(port: string): number, number?
---@param bound number of our rate over Node's
local function compare(label, workload, load, bound)
  local rates, latencies = {}, {}
  for round = 1, ROUNDS do
    rates[round], latencies[round] = {}, {}
    for index = 1, workload == "hello" and #SERVERS or #SERVERS - 1 do
      local _ <close>, port = start(0, SERVERS[index]:format(workload))
      rates[round][index], latencies[round][index] = load(port)
    end
  end
  row(label, measure.medians(rates))
  if latencies[1][1] then
    row("  99th percentile, in us", measure.medians(latencies))
  end
  must(label .. ", times Node's rate", 1 / measure.pairedRatio(rates, 2, 0.5), ">=", bound)
  for index = 3, #rates[1] do
    measure.ratio("times the rate of " .. NAMES[index], 1 / measure.pairedRatio(rates, index, 0.5))
  end
end

---@param child any
---@param field string of /proc/PID/status
---@return number kilobytes
local function readMemory(child, field)
  return tonumber(
    await(fs.readFile(("/proc/%d/status"):format(child.pid))):match(field .. ":%s*(%d+)")
  )
end

local function compareIdle()
  local sizes = {}
  for index = 1, #SERVERS - 1 do
    local server <close>, port = start(0, SERVERS[index]:format "hello")
    local before = readMemory(server, "VmRSS")
    local _ <close> = start(1, CLIENTS:format("idle", port, IDLE_CONNECTIONS))
    sizes[index] = (readMemory(server, "VmRSS") - before) * 1024 / IDLE_CONNECTIONS
  end
  row("bytes, an idle connection", sizes)
  must("KB for an idle kept connection", sizes[1] / 1024, "<=", 8)
end

local function checkFlatMemory()
  local server <close>, port = start(0, SERVERS[1]:format "json")
  local url, count = "http://127.0.0.1:" .. port, 0
  runWrk(url .. "/users/7", 1)
  local first = readMemory(server, "VmHWM")
  while count < 1000000 do
    count = count + select(3, runWrk(url .. "/users/7", 2))
  end
  must(
    "peak memory after 1,000,000 requests, times the first",
    readMemory(server, "VmHWM") / first,
    "<=",
    1.25
  )
  local curl = ("curl -sSf --noproxy '*' -o /dev/null %s/gigabyte"):format(url)
  measure.output(("%s && head -c 1G /dev/zero | %s -T -"):format(curl, curl))
  must("and after a body of 1 GB each way", readMemory(server, "VmHWM") / first, "<=", 2)
end

return function()
  prepare()
  row("each second", NAMES)
  compare("Hello, World!", "hello", requesting "http", 1.7)
  compare("routed JSON", "json", requesting "http", 1.5)
  compare("routed JSON over TLS", "json " .. CERTIFICATE, requesting "https", 1.3)
  compare("WebSocket echo", "echo", echoing, 1)
  compareIdle()
  checkFlatMemory()
end
