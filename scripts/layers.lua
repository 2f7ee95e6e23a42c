-- Checks that the files of csrc/core/ use one another one way, down the layers, and that each layer
-- alone changes its state: layers.lua FOLDER. That has, for each source, LAYER/NAME.symbols from
-- `nm -P` and LAYER/NAME.d from `gcc -MMD`.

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
  if heights[to:match "^%w+"] > heights[from:match "^%w+"] then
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

---@param file string
---@return string[] headers of the core that it includes at any depth, such as "base/ring"
local function listHeaders(file)
  local headers = {}
  for header, layer in read(("%s/%s.d"):format(folder, file)):gmatch "((%w+)/[%w_]+)%.h" do
    headers[#headers + 1] = heights[layer] and header or nil
  end
  return headers
end

--- An inline function leaves no symbol, so to include a file's header is to use that file too.
---@return table<string, table<string, string>> uses by file: each file that it uses, and for what
local function findUses()
  local owners, needs = readSymbols()
  local uses = {}
  for _, file in ipairs(files) do
    uses[file] = {}
    for _, header in ipairs(listHeaders(file)) do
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

---@param path string such as "base/ring.h"
---@return string code without its comments
local function readCode(path)
  return (read("csrc/core/" .. path):gsub("/%*.-%*/", ""))
end

--- Each layer's state is declared in its own headers, and no layer below can name it.
---@param codes table<string, string> by path
---@return table<string, string> layers by name: the lowest that has it
local function findOwners(codes)
  local owners = {}
  for path, code in pairs(codes) do
    local layer = path:match "^%w+"
    for name in code:gmatch "[%w_]+" do
      if not owners[name] or heights[layer] < heights[owners[name]] then
        owners[name] = layer
      end
    end
  end
  return owners
end

--- The compiler refuses a write through a layer's reader, so these are the ways that are left.
local CHANGES = { "edit_%l+_state", "ROOT_[%u_]+", "set_feature%(rt, ([%u_]+)" }

--- `Runtime` itself is the state of base/, and has no reader.
local RUNTIME_CHANGES = {
  "%f[%w]rt%->[%w_.%[%]]+ [-+|&]?= ",
  "%f[%w]rt%->[%w_.%[%]]+[-+][-+]",
  "[-+][-+]rt%->[%w_]+",
  "&rt%->[%w_]+",
  "%(%w+ %*%)rt%f[^%w_-]",
}

---@param path string
---@param code string
---@param owners table<string, string>
local function checkChanges(path, code, owners)
  local function check(what, owner)
    if owner ~= path:match "^%w+" then
      problems[#problems + 1] = ("%s changes the state of %s/: %s"):format(path, owner, what)
    end
  end
  code = code:gsub("push_root%b()", ""):gsub("push_from_root_table%b()", "")
  code = code:gsub("[%l_]*runtime[%l_]*%(L%)", "rt")
  for _, pattern in ipairs(CHANGES) do
    for name in code:gmatch(pattern) do
      check(name, owners[name])
    end
  end
  for _, pattern in ipairs(RUNTIME_CHANGES) do
    for change in code:gmatch(pattern) do
      check(change, "base")
    end
  end
end

local codes = {}
for _, file in ipairs(files) do
  codes[file .. ".c"] = readCode(file .. ".c")
  for _, header in ipairs(listHeaders(file)) do
    codes[header .. ".h"] = codes[header .. ".h"] or readCode(header .. ".h")
  end
end
local owners = findOwners(codes)
for path, code in pairs(codes) do
  checkChanges(path, code, owners)
end

print(#problems > 0 and table.concat(problems, "\n") or "the layers are in order")
os.exit(#problems == 0)
