-- Work on whole trees of folders. Each function awaits.

require("microtask.lowlevel").hideFrames()
local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local microtask = require "microtask"

local trees = {}

---@param folder string
---@param name string
---@return string
function trees.join(folder, name)
  return folder:sub(-1) == "/" and folder .. name or folder .. "/" .. name
end

---@param path string
function trees.make(path)
  for stop in path:gmatch "[^/]+()" do
    local prefix = path:sub(1, stop - 1)
    local ok, reason = pcall(files.mkdir, prefix)
    if
      not ok and (microtask.isCancelled() or not pcall(files.stat, "stat", prefix .. "/", true))
    then
      error(reason, 0)
    end
  end
end

--- A link is removed, and never followed.
---@param path string
---@param isRecursive boolean?
function trees.remove(path, isRecursive)
  local what = "remove " .. path
  path = path:match "^(.*[^/])/*$" or path
  if ("/" .. path):find "/%.%.?$" then
    error(errors.new(what, "EINVAL", "a folder cannot be removed by the name '.' or '..'"))
  end
  local isDirectory = files.stat(what, path, false).type == "directory"
  local names = isDirectory and isRecursive and files.list("readdir " .. path, path) or {}
  for _, name in ipairs(names) do
    trees.remove(trees.join(path, name), true)
  end
  files.remove(what, path, isDirectory)
end

--- The body of a loop, or another program, may remove an entry before the walk has looked at it.
---@param ok boolean
---@param ... any what `pcall` gave
---@return any ...
local function unlessGone(ok, ...)
  if ok then
    return ...
  elseif microtask.isCancelled() or (...).code ~= "ENOENT" then
    error(..., 0)
  end
end

--- Adds a folder's entries to a stack, such that the first comes off first.
---@param stack {path: string, type: string?}[]
---@param folder string
local function pushEntries(stack, folder)
  local names, types = files.list("walk " .. folder, folder)
  for index = #names, 1, -1 do
    stack[#stack + 1] = { path = trees.join(folder, names[index]), type = types[names[index]] }
  end
end

---@param root string
---@return fun(): string?, string? iterator
function trees.walk(root)
  local stack, unlisted = {}, root --[[@as string?]]
  return function()
    if microtask.isCancelled() then
      microtask.await()
    elseif unlisted == root then
      pushEntries(stack, root)
    elseif unlisted then
      unlessGone(pcall(pushEntries, stack, unlisted))
    end
    unlisted = nil
    while stack[1] do
      local entry = table.remove(stack)
      local found = entry.type and entry
        or unlessGone(pcall(files.stat, "walk " .. entry.path, entry.path, false))
      if found then
        unlisted = found.type == "directory" and entry.path or nil
        return entry.path, found.type
      end
    end
  end
end

return trees
