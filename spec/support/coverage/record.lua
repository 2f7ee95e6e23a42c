-- LUA_INIT for `scripts/test --coverage`: notes each line of lua/ that this process runs.
local log = assert(io.open(os.getenv "MICROTASK_BUILD" .. "/run.lines", "a"))
log:setvbuf "line"
local getinfo, seen = debug.getinfo, setmetatable({}, { __mode = "k" })

debug.sethook(function(_, line)
  local fn = getinfo(2, "f").func
  local lines = seen[fn]
  if lines == nil then
    local path = getinfo(fn, "S").source:match "/(lua/microtask.*%.lua)$"
    lines = path and { path = path } or false
    seen[fn] = lines
  end
  if lines and not lines[line] then
    lines[line] = true
    local place = lines.path .. ":" .. line
    if not seen[place] then
      seen[place] = true
      log:write(place .. "\n")
    end
  end
end, "l")
