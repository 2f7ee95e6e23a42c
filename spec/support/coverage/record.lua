-- LUA_INIT for `scripts/test --coverage`: notes each line of lua/ that this process runs.
local log = assert(io.open(os.getenv "MICROTASK_BUILD" .. "/run.lines", "a"))
log:setvbuf "line"
local getinfo, files = debug.getinfo, {}

-- A realm pays for what the hook allocates while it runs, so no table here may grow large.
local MAX_FUNCTIONS = 256
local WEAK = { __mode = "k" }
local functions, count = setmetatable({}, WEAK), 0

local function findLines(fn)
  local path = getinfo(fn, "S").source:match "/(lua/microtask.*%.lua)$"
  if path and not files[path] then
    files[path] = { path = path }
  end
  if count == MAX_FUNCTIONS then
    functions, count = setmetatable({}, WEAK), 0
  end
  functions[fn], count = path and files[path] or false, count + 1
  return functions[fn]
end

debug.sethook(function(_, line)
  local fn = getinfo(2, "f").func
  local lines = functions[fn]
  if lines == nil then
    lines = findLines(fn)
  end
  if lines and not lines[line] then
    lines[line] = true
    log:write(lines.path .. ":" .. line .. "\n")
  end
end, "l")
