-- Checks the layers of csrc/core/ from what the compiler made: layers.lua FOLDER. That has, for
-- each source, LAYER/NAME.symbols from `nm -P` and LAYER/NAME.d from `gcc -MMD`.

local MAX_CYCLE = 6
local folder = assert(arg[1], "which folder?")

---@type string[]
local problems = {}

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path))
  return file:read "a"
end

--- The lists of sources name the layers from the lowest up.
---@return string[] files such as "base/ring", table<string, integer> heights by layer
local function listFiles()
  local files, heights, count = {}, {}, 0
  local lists = read "csrc/microtask.c" .. read "csrc/library.c"
  for layer, name in lists:gmatch '"core/(%w+)/([%w_]+)%.c"' do
    files[#files + 1] = name ~= "windows" and layer .. "/" .. name or nil
    count = count + (heights[layer] and 0 or 1)
    heights[layer] = heights[layer] or count
  end
  return files, heights
end

local files, heights = listFiles()

---@param from string
---@param to string
---@param what string
local function checkDirection(from, to, what)
  if (heights[to:match "^%w+"] or 0) > heights[from:match "^%w+"] then
    problems[#problems + 1] = ("%s.c uses %s, which is in a layer above it"):format(from, what)
  end
end

---@return table<string, string> owners by symbol, table<string, string[]> needs by file
local function readSymbols()
  local owners, needs = {}, {}
  for _, file in ipairs(files) do
    needs[file] = {}
    for symbol, kind in read(("%s/%s.symbols"):format(folder, file)):gmatch "(%S+) (%a)[^\n]*" do
      if kind == "U" then
        table.insert(needs[file], symbol)
      else
        owners[symbol] = file
      end
    end
  end
  return owners, needs
end

--- An inline function leaves no symbol, so the headers count too.
---@param file string
local function checkHeaders(file)
  for path in read(("%s/%s.d"):format(folder, file)):gmatch "csrc/%S+%.h" do
    local header = path:match "%w+/[%w_]+%.h$"
    checkDirection(file, header, header)
  end
end

---@return table<string, table<string, true>> callees by file
local function checkCalls()
  local owners, needs = readSymbols()
  local callees = {}
  for _, file in ipairs(files) do
    callees[file] = {}
    for _, symbol in ipairs(needs[file]) do
      if owners[symbol] then
        callees[file][owners[symbol]] = true
        checkDirection(file, owners[symbol], symbol)
      elseif symbol == "lua_sethook" and file ~= "base/debug_hook" then
        problems[#problems + 1] = file .. ".c sets the debug hook, which base/debug_hook.c owns"
      end
    end
    checkHeaders(file)
  end
  return callees
end

---@param callees table<string, table<string, true>>
---@param file string
---@param reached table<string, true>
---@return table<string, true> reached
local function reach(callees, file, reached)
  for callee in pairs(callees[file]) do
    if not reached[callee] then
      reached[callee] = true
      reach(callees, callee, reached)
    end
  end
  return reached
end

---@param callees table<string, table<string, true>>
---@return string[] files of the largest group that all reach one another
local function findLargestCycle(callees)
  local reached, largest = {}, {}
  for _, file in ipairs(files) do
    reached[file] = reach(callees, file, {})
  end
  for _, file in ipairs(files) do
    local cycle = {}
    for _, other in ipairs(files) do
      cycle[#cycle + 1] = reached[file][other] and reached[other][file] and other or nil
    end
    largest = #cycle > #largest and cycle or largest
  end
  return largest
end

local cycle = findLargestCycle(checkCalls())
local summary = ("the largest cycle has %d files: %s"):format(#cycle, table.concat(cycle, " "))
if #cycle > MAX_CYCLE then
  problems[#problems + 1] = ("%s (at most %d may)"):format(summary, MAX_CYCLE)
end
print(#problems > 0 and table.concat(problems, "\n") or summary)
os.exit(#problems == 0)
