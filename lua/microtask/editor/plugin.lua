-- The plug-in that lets lua-language-server read `.alua` files. The server runs it, in a Lua of its
-- own that has neither the runtime nor LPeg, but has LPegLabel, which takes the same patterns.

local modules = assert(debug.getinfo(1, "S").source:match "^@(.*)microtask[/\\]editor[/\\]")
local loaded = { lpeg = require "lpeglabel" }
local environment = setmetatable({}, { __index = _G })

--- Loads our modules from beside this file, and leaves the server's own as they are.
---@param name string
---@return any module
function environment.require(name)
  if not loaded[name] then
    local path = modules .. name:gsub("%.", "/") .. ".lua"
    loaded[name] = assert(loadfile(path, "t", environment))()
  end
  return loaded[name]
end

local findEdits = environment.require "microtask.editor.edits"

--- The server reads the text with these edits made, and maps every position back through them.
---@param uri string
---@param text string
---@return microtask.Edit[]?
local function onSetText(uri, text)
  return uri:lower():find "%.alua$" and findEdits(text) or nil
end

rawset(_ENV, "OnSetText", onSetText)
