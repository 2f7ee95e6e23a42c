-- Run by the rock's `post_install` hook: amend.lua ROCK_FOLDER WRAPPER
--
-- LuaRocks installs the command as a shell script that loads `luarocks.loader`, which takes longer
-- than all the rest of the start. This makes that script run cache.lua, and ask trees.lua whether
-- the loader is needed. A launcher of our own would be written by the build, and a binary rock
-- would carry the builder's paths to other machines. The wrapper is written at each install, and
-- so has the right Lua and the right folders.

local rockFolder, wrapperPath = ...

local LOADING = 'local k,l,_=pcall(require,"luarocks.loader")'

local file = io.open(wrapperPath, "rb")
local wrapper = file and file:read "a" or ""
local position = wrapper:find(";" .. LOADING, 1, true)

-- Another version's wrapper is left alone, and so is one of an unknown form, which is only slower.
if position and wrapper:find(rockFolder .. "/", 1, true) then
  local cache, trees = rockFolder .. "/conf/cache.lua", rockFolder .. "/conf/trees.lua"
  local shortcut = ("dofile(%q) if dofile(%q) then return end "):format(cache, trees)
  local output = assert(io.open(wrapperPath, "wb"))
  assert(output:write(wrapper:sub(1, position), shortcut, wrapper:sub(position + 1)))
  assert(output:close())
end
