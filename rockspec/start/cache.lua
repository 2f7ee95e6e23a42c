-- Spares the installed command the compiling of its modules, with what compile.lua has written.
-- Bytecode is used only if Lua's own searcher would have read the same text from the same path.

-- A script may replace these before it requires a module.
local load, open, package, searchpath = load, io.open, package, package.searchpath
local unpack = string.unpack

local folder = debug.getinfo(1, "S").source:match "^@(.*/)"

---@param path string
---@return string?
local function read(path)
  local file <close> = open(path, "rb")
  return file and file:read "a"
end

---@param name string
---@return function? loader, string? path
local function search(name)
  local entry = name:find "^microtask%f[.\0]" and read(folder .. name .. ".cached")
  if not entry then
    return nil
  end
  local path, source, bytecode = unpack("sss", entry)
  if searchpath(name, package.path) == path and read(path) == source then
    return load(bytecode, path, "b"), path
  end
end

-- The first searcher is that of `package.preload`, which keeps its precedence.
table.insert(package.searchers, 2, search)
