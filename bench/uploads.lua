-- The section for uploads: curl sends a gigabyte, as a plain body and in a form, to the disk.
local fs = require "microtask.fs"
local measure = require "bench.measure"
local microtask = require "microtask"
local process = require "microtask.process"

local await, row, must = microtask.await, measure.row, measure.must

local FOLDER, MEGABYTES = "build/bench", 1024
local SOURCE, TARGET = FOLDER .. "/upload", FOLDER .. "/uploaded"
local SERVER = { "lua5.4", "bin/microtask", "bench/workloads/upload.lua", TARGET }
local CURL = "curl -sSf --noproxy '*' -w ' %%{time_total}' %s %s http://127.0.0.1:%s/%s"
local BODIES = { plain = "-T " .. SOURCE, multipart = "-F file=@" .. SOURCE }

---@param version string an option of curl's
---@param kind "plain"|"multipart"
---@return number rate in MB each second, number peak in MB, of a fresh server
local function upload(version, kind)
  local server <close> = process.spawn(SERVER, { stderr = "inherit" })
  local port = await(server.stdout:readLine())
  local answer = measure.output(CURL:format(version, BODIES[kind], port, kind))
  local count, seconds = answer:match "^(%d+) ([%d.]+)$"
  assert(tonumber(count) == MEGABYTES << 20, answer)
  local status = await(fs.readFile(("/proc/%d/status"):format(server.pid)))
  os.remove(TARGET)
  return MEGABYTES / seconds, status:match "VmHWM:%s*(%d+)" / 1024
end

---@param label string
---@param version string
local function compare(label, version)
  local rates, peak = {}, 0
  for round = 1, measure.limitRounds(5) do
    local plainRate = upload(version, "plain")
    local rate, memory = upload(version, "multipart")
    rates[round], peak = { plainRate, rate }, math.max(peak, memory)
  end
  row(label, measure.medians(rates))
  must(label .. ": multipart's rate, times plain's", measure.pairedRatio(rates, 2, 0.5), ">=", 0.5)
  must(label .. ": multipart's peak MB", peak, "<=", 50)
end

return function()
  await(fs.mkdir(FOLDER, { recursive = true }))
  measure.output(("head -c %dM /dev/urandom >%s"):format(MEGABYTES, SOURCE))
  row("a 1 GB upload, MB/s", { "plain", "multipart" })
  compare("HTTP/1.1", "--http1.1")
  compare("HTTP/2", "--http2-prior-knowledge")
  os.remove(SOURCE)
end
