-- Gives a runtime that has just been linked its archive: pack.lua ROOT LICENSES RUNTIME FILE...

local root, licenses, runtime = ...
package.path = root .. "/lua/?.lua"

local Elf = require "microtask.packing.elf"
local archive = require "microtask.packing.archive"

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

local entries = {
  ["[licenses]"] = read(licenses),
  ["[version]"] = read(root .. "/csrc/include/microtask.h"):match '#define MT_VERSION "(.-)"',
}

for _, path in ipairs { select(4, ...) } do
  local isOurs = path:sub(1, #root + #"/lua/") == root .. "/lua/"
  local file = isOurs and path:sub(#root + #"/lua/" + 1) or path:match "[^/]*$"
  local name, label = file:gsub("/", "."):match "^(.*)%.lua$", "[embedded]/" .. file
  if name then
    entries["[lua]" .. name] = string.dump(assert(load(read(path), "@" .. label)))
    entries["[label]" .. name] = "@" .. label
  else
    entries[label] = read(path)
  end
end

local pieces, size = archive.encode(entries)
local head = assert(Elf.parse(read(runtime))):makeRoomForArchive(size)
local file = assert(io.open(runtime, "wb"))
assert(file:write(head, table.concat(pieces)))
assert(file:close())
