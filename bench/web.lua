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
local ROUNDS, CONNECTIONS, IDLE_CONNECTIONS = measure.limitRounds(5), 64, 10000
local SERVERS = {
  rock = "lua5.4 bin/microtask bench/workloads/server.lua %s",
  executable = "$EXECUTABLE bench/workloads/server.lua %s",
  Node = "node bench/workloads/server.js %s",
  Bun = "$BUN bench/workloads/server.js %s",
  nginx = "/usr/sbin/nginx -e stderr -p " .. FOLDER .. " -c nginx.conf",
}
local USUAL = { "rock", "executable", "Node", "Bun" }
-- The unit of the times in /proc.
local TICKS_PER_SECOND = 100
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
  await(fs.mkdir(FOLDER .. "/users", { recursive = true }))
  -- Every load asks for this path.
  await(fs.writeFile(FOLDER .. "/users/7", ("0123456789"):rep(1024)))
  local openssl =
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
  measure.output(("%s -keyout %s -out %s"):format(openssl, CERTIFICATE, CERTIFICATE))
  local free <close> = net.listen({ port = 0 }, print)
  local template = await(fs.readFile "bench/workloads/nginx.conf")
  await(fs.writeFile(FOLDER .. "/nginx.conf", (template:gsub("PORT", free.port))))
end

--- Loads a server for some seconds.
---@alias microtask.bench.Load fun(port: string, seconds: integer): integer, number, number?

---@param scheme string
---@return microtask.bench.Load giving the count, the rate, and the 99th percentile in microseconds
local function requesting(scheme)
  return function(port, seconds)
    local line = "taskset -c 1 wrk -t1 -c%d -d%d --latency %s://127.0.0.1:%s/users/7"
    local text = measure.output(line:format(CONNECTIONS, seconds, scheme, port))
    assert(not text:find "Non%-2xx" and not text:find "Socket errors", text)
    local slowest, unit = text:match "99%%%s+([%d.]+)(%a+)"
    return tonumber(text:match "(%d+) requests in"),
      tonumber(text:match "Requests/sec:%s*([%d.]+)"),
      slowest * MICROSECONDS[unit]
  end
end

---@type microtask.bench.Load
local function requestingHttp2(port, seconds)
  local line = "taskset -c 1 h2load -c8 -m%d -D%d https://127.0.0.1:%s/users/7"
  local text = measure.output(line:format(CONNECTIONS // 8, seconds, port))
  assert(text:find "Application protocol: h2" and text:find " 0 failed, 0 errored", text)
  return tonumber(text:match "(%d+) succeeded"), tonumber(text:match "([%d.]+) req/s")
end

---@type microtask.bench.Load
local function echoing(port, seconds)
  local line = ("taskset -c 1 %s %d"):format(CLIENTS:format("echo", port, CONNECTIONS), seconds)
  local count = tonumber(measure.output(line))
  return count, count / seconds
end

---@param child any
---@return number seconds that all its threads have run, in the kernel too
local function readCpuTime(child)
  local stat = await(fs.readFile(("/proc/%d/stat"):format(child.pid)))
  local user, system = stat:match("^.*%)" .. (" %S+"):rep(11) .. " (%d+) (%d+)")
  return (user + system) / TICKS_PER_SECOND
end

--- The load's own core is nearly full at these rates, so the server's CPU is the fairer measure.
---@param command string
---@param load microtask.bench.Load
---@return number rate, number ratePerCpuSecond, number? slowest
local function measureServer(command, load)
  local server <close>, port = start(0, command)
  load(port, 1)
  local before = readCpuTime(server)
  local count, rate, slowest = load(port, 2)
  return rate, count / (readCpuTime(server) - before), slowest
end

---@class microtask.bench.Contest
---@field label string
---@field workload string
---@field load microtask.bench.Load
---@field names string[] of the servers: the rock, the executable, and then the peers
---@field bounds table<string, number[]> by peer, those of the first two

--- The contenders take turns. A ratio is the median of those of the rounds, since the machine's
--- speed changes more between rounds than within one.
---@param contest microtask.bench.Contest
local function compare(contest)
  local rates, efficiencies, latencies = {}, {}, {}
  for round = 1, ROUNDS do
    rates[round], efficiencies[round], latencies[round] = {}, {}, {}
    for index, name in ipairs(contest.names) do
      rates[round][index], efficiencies[round][index], latencies[round][index] =
        measureServer(SERVERS[name]:format(contest.workload), contest.load)
    end
  end
  row(contest.label, contest.names)
  row("  each second", measure.medians(rates))
  row("  each second of its CPU", measure.medians(efficiencies))
  if latencies[1][1] then
    row("  99th percentile, in us", measure.medians(latencies))
  end
  for peer = 3, #contest.names do
    for ours = 1, 2 do
      local name, bounds = contest.names[peer], contest.bounds
      local label = ("%s: the %s's CPU, times %s's"):format(contest.label, USUAL[ours], name)
      local report = bounds[name] and must or measure.ratio
      local ratio = 1 / measure.pairedRatio(efficiencies, peer, 0.5, ours)
      report(label, ratio, ">=", bounds[name] and bounds[name][ours])
    end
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

---@param label string
---@param workload string
---@param kind string of the clients
local function compareIdle(label, workload, kind)
  local sizes = {}
  for index, name in ipairs(USUAL) do
    local server <close>, port = start(0, SERVERS[name]:format(workload))
    local before = readMemory(server, "VmRSS")
    local _ <close> = start(1, CLIENTS:format(kind, port, IDLE_CONNECTIONS))
    sizes[index] = (readMemory(server, "VmRSS") - before) * 1024 / IDLE_CONNECTIONS
  end
  row("bytes, " .. label, sizes)
  must("KB for " .. label, math.max(sizes[1], sizes[2]) / 1024, "<=", 8)
end

---@param label string
---@param workload string
---@param load microtask.bench.Load
---@param curl string the command, with a format for the port
local function checkFlatMemory(label, workload, load, curl)
  local server <close>, port = start(0, SERVERS.rock:format(workload))
  load(port, 1)
  local first, count = readMemory(server, "VmHWM"), 0
  while count < 1000000 do
    count = count + load(port, 2)
  end
  local growth = readMemory(server, "VmHWM") / first
  must(("peak memory after 1,000,000 %s, times the first"):format(label), growth, "<=", 1.25)
  curl = ("curl -sSf --noproxy '*' -o /dev/null %s/gigabyte"):format(curl:format(port))
  measure.output(("%s && head -c 1G /dev/zero | %s -T -"):format(curl, curl))
  must("and after a body of 1 GB each way", readMemory(server, "VmHWM") / first, "<=", 2)
end

local SECURE_JSON = "json " .. CERTIFICATE

---@type microtask.bench.Contest[]
local CONTESTS = {
  {
    label = "Hello, World!",
    workload = "hello",
    load = requesting "http",
    names = { "rock", "executable", "Node", "Bun", "nginx" },
    bounds = { Node = { 1.7, 1.7 }, Bun = { 0.85, 0.95 } },
  },
  {
    label = "routed JSON",
    workload = "json",
    load = requesting "http",
    names = USUAL,
    bounds = { Node = { 1.5, 1.5 }, Bun = { 0.8, 0.95 } },
  },
  {
    label = "routed JSON over TLS",
    workload = SECURE_JSON,
    load = requesting "https",
    names = USUAL,
    bounds = { Node = { 1.3, 1.3 } },
  },
  {
    label = "a 10 KB static file",
    workload = "file",
    load = requesting "http",
    names = { "rock", "executable", "Node" },
    bounds = { Node = { 1.5, 1.5 } },
  },
  {
    label = "WebSocket echo",
    workload = "echo",
    load = echoing,
    names = USUAL,
    bounds = { Node = { 1, 1 }, Bun = { 0.75, 0.85 } },
  },
  {
    label = "HTTP/2 over TLS",
    workload = "hello " .. CERTIFICATE .. " http2",
    load = requestingHttp2,
    names = { "rock", "executable", "Node" },
    bounds = { Node = { 1.2, 1.5 } },
  },
}

return function()
  prepare()
  for _, contest in ipairs(CONTESTS) do
    compare(contest)
  end
  row("", USUAL)
  compareIdle("an idle connection", "hello", "idle")
  compareIdle("an idle WebSocket", "echo", "idle-ws")
  checkFlatMemory("requests", "json", requesting "http", "http://127.0.0.1:%s")
  checkFlatMemory("streams", SECURE_JSON, requestingHttp2, "-k --http2 https://127.0.0.1:%s")
end
