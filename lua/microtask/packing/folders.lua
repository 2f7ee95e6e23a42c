-- Folders of assets: reading one from the disk, and its name inside a built program.

local microtask = require "microtask"

local folders = {}

---@param path string
---@param code string
---@param description string
function folders.fail(path, code, description)
  local reason = microtask.newError("IOError", ("read %s: %s (%s)"):format(path, description, code))
  reason.code = code
  error(reason)
end

--- Lua itself cannot list a folder.
---@return any uv
function folders.loadLuv()
  local ok, uv = pcall(require, "luv")
  return ok and uv or error("this needs luv, which comes with the microtask-io rock: " .. uv, 0)
end

--- luv's message has the code before the description, and the path after it.
---@param message string?
---@return string description
function folders.describe(message)
  return (message or ""):match "^%w*:? ?([^:]*)"
end

---@generic T
---@param path string
---@param result T?
---@param message string? luv's
---@param code string?
---@return T
local function orFail(path, result, message, code)
  return result or folders.fail(path, code or "EIO", folders.describe(message))
end

---@param path string
---@return string
function folders.readFile(path)
  local uv = folders.loadLuv()
  local descriptor, pieces = orFail(path, uv.fs_open(path, "r", 0)), {}
  local _ <close> = setmetatable({}, {
    __close = function()
      uv.fs_close(descriptor)
    end,
  })
  local size = math.min(orFail(path, uv.fs_fstat(descriptor)).size + 1, 1 << 30)
  repeat
    pieces[#pieces + 1] = orFail(path, uv.fs_read(descriptor, size, -1))
  until pieces[#pieces] == ""
  return #pieces == 2 and pieces[1] or table.concat(pieces)
end

--- Links are followed. One that leads nowhere, as an editor's lock does, is no file, and nor is a
--- socket or a pipe.
---@param root string
---@return table<string, string> files by their paths from the root
---@return string[] folders the same, each with a slash at its end. The root is ""
function folders.read(root)
  local uv, files, found, isAbove = folders.loadLuv(), {}, {}, {}
  local function visit(prefix)
    local path = prefix == "" and root or root .. "/" .. prefix:sub(1, -2)
    local real = orFail(path, uv.fs_realpath(path))
    if isAbove[real] then
      folders.fail(path, "ELOOP", "a link to a folder that it is in")
    end
    found[#found + 1], isAbove[real] = prefix, true
    for name in uv.fs_scandir_next, orFail(path, uv.fs_scandir(path)) do
      local stat, message, code = uv.fs_stat(path .. "/" .. name)
      local kind = code ~= "ENOENT" and orFail(path .. "/" .. name, stat, message, code).type
      if kind == "directory" then
        visit(prefix .. name .. "/")
      elseif kind == "file" then
        files[prefix .. name] = folders.readFile(path .. "/" .. name)
      end
    end
    isAbove[real] = nil
  end
  visit ""
  return files, found
end

--- In a built program a folder goes by its path from the script's folder. One that lies outside
--- goes by the last part of its name, so that nothing depends on where the program was built.
---@param path string
---@return string prefix such as "/web/public/"
---@return string[] candidates longest first, since it may have been packed with a folder above it
function folders.prefixOfPacked(path)
  local parts, isOutside = {}, path:find "^/" ~= nil
  for part in path:gmatch "[^/]+" do
    if part == ".." then
      if not table.remove(parts) then
        isOutside = true
      end
    elseif part ~= "." then
      parts[#parts + 1] = part .. "/"
    end
  end
  if not parts[1] then
    parts[1] = isOutside and "../" or ""
  end
  local candidates = {}
  for first = 1, isOutside and #parts or 1 do
    candidates[first] = "/" .. table.concat(parts, "", first)
  end
  return candidates[#candidates], candidates
end

return folders
