-- Run by the rock's `post_install` hook: compile.lua ROCK_FOLDER
--
-- Writes the bytecode of each of the rock's modules, for cache.lua. The sources stay installed as
-- they are, and the bytecode keeps their names and lines.

local rockFolder = ...

local root = rockFolder:match "^(.*)/lib/luarocks/"
local modulesFolder = ("%s/share/lua/%s/"):format(root, _VERSION:match "%d+%.%d+")

--- In a tree of another layout there is no such file, and the command compiles as it starts.
---@param file string within the folder of modules
local function compile(file)
  local path = modulesFolder .. file
  local input <close> = io.open(path, "rb")
  local source = input and input:read "a"
  local chunk = source and load(source, "@" .. path, "t")
  if chunk then
    local name = file:gsub("%.lua$", ""):gsub("/", ".")
    local output = assert(io.open(("%s/conf/%s.cached"):format(rockFolder, name), "wb"))
    assert(output:write(string.pack("sss", path, source, string.dump(chunk))))
    assert(output:close())
  end
end

---@param entries table<string, table|string> a folder, as the rock's manifest has it
---@param prefix string
local function compileAll(entries, prefix)
  for name, entry in pairs(entries) do
    if type(entry) == "table" then
      compileAll(entry, prefix .. name .. "/")
    elseif name:find "%.lua$" then
      compile(prefix .. name)
    end
  end
end

local manifest = {}
assert(loadfile(rockFolder .. "/rock_manifest", "t", manifest))()
compileAll(manifest.rock_manifest.lua, "")
