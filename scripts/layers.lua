-- Checks the layers of csrc/core/ from what the compiler made: layers.lua FOLDER. That has, for
-- each source, LAYER/NAME.symbols from `nm -P` and LAYER/NAME.d from `gcc -MMD`.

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

--- An inline function leaves no symbol, so to include a file's header is to use that file too.
---@return table<string, table<string, string>> uses by file: each file that it uses, and for what
local function findUses()
  local owners, needs = readSymbols()
  local uses = {}
  for _, file in ipairs(files) do
    uses[file] = {}
    for header in read(("%s/%s.d"):format(folder, file)):gmatch "(%w+/[%w_]+)%.h" do
      uses[file][header] = header .. ".h"
    end
    for _, symbol in ipairs(needs[file]) do
      if owners[symbol] then
        uses[file][owners[symbol]] = symbol
      elseif symbol == "lua_sethook" and file ~= "base/debug_hook" then
        problems[#problems + 1] = file .. ".c sets the debug hook, which base/debug_hook.c owns"
      end
    end
    uses[file][file] = nil
  end
  return uses
end

local uses = findUses()

---@type table<string, "open" | "done">
local visits = {}

--- A search in depth, which has found a cycle when it comes to a file that is still open.
---@param file string
---@param path string how the search came to the file
local function checkUses(file, path)
  visits[file] = "open"
  for used, what in pairs(uses[file] or {}) do
    checkDirection(file, used, what)
    local longer = ("%s -> %s (%s)"):format(path, used, what)
    if not visits[used] then
      checkUses(used, longer)
    elseif visits[used] == "open" then
      problems[#problems + 1] = "a cycle: " .. longer:sub((longer:find(used .. " ", 1, true)))
    end
  end
  visits[file] = "done"
end

for _, file in ipairs(files) do
  if not visits[file] then
    checkUses(file, file)
  end
end
print(#problems > 0 and table.concat(problems, "\n") or "calls run one way")
os.exit(#problems == 0)
