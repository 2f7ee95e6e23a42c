-- Work on whole trees of folders. Each function awaits.

local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local OWNER_BITS = tonumber("700", 8)

local trees = {}

---@param folder string
---@param name string
---@return string
function trees.join(folder, name)
  return folder:sub(-1) == "/" and folder .. name or folder .. "/" .. name
end

--- Its owner can always use a folder that is made on the way, or the next could not be made.
---@param path string
---@param mode integer?
function trees.make(path, mode)
  for stop in path:gmatch "[^/]+()" do
    local prefix = path:sub(1, stop - 1)
    local isOnTheWay = mode and path:find("[^/]", #prefix + 1)
    local ok, reason = pcall(files.mkdir, prefix, isOnTheWay and mode | OWNER_BITS or mode)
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

--- An async callback gives a promise, which would always count as true.
---@param result any
---@return any result
local function awaitResult(result)
  if microtask.Promise.is(result) then
    return microtask.await(result)
  end
  return result
end

--- Gives the result of a look at an entry, or nil. The body of the loop, or another program, may
--- have removed the entry meanwhile, which is no failure unless it is the root.
---@param onError fun(reason: microtask.Error)?
---@param isRoot boolean
---@param ok boolean
---@param result any what `pcall` gave
---@return any result
local function handle(onError, isRoot, ok, result)
  if ok then
    return result
  elseif microtask.isCancelled() or not result.code then
    error(result, 0)
  elseif isRoot or result.code ~= "ENOENT" then
    if not onError then
      error(result, 0)
    end
    awaitResult(onError(result))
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
---@param skip (fun(path: string, type: string): any)?
---@param onError fun(reason: microtask.Error)?
---@return fun(): string?, string? iterator
function trees.walk(root, skip, onError)
  skip, onError = skip and lowlevel.inOwnRealm(skip), onError and lowlevel.inOwnRealm(onError)
  local stack, unlisted = {}, root --[[@as string?]]
  return function()
    lowlevel.checkpoint()
    if unlisted then
      handle(onError, unlisted == root, pcall(pushEntries, stack, unlisted))
    end
    unlisted = nil
    while stack[1] do
      local entry = table.remove(stack)
      local found = entry.type and entry
        or handle(onError, false, pcall(files.stat, "walk " .. entry.path, entry.path, false))
      if found and not (skip and awaitResult(skip(entry.path, found.type))) then
        unlisted = found.type == "directory" and entry.path or nil
        return entry.path, found.type
      end
    end
  end
end

return trees
