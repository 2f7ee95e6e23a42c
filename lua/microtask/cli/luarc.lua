-- What `microtask --luarc` writes: the settings with which lua-language-server knows the library.

local quote = require("dkjson").quotestring

local SETTINGS = [[
{
  "runtime.version": "%s",
  "runtime.path": ["?.lua", "?/init.lua", "?.alua", "?/init.alua"],
  "runtime.pathStrict": true,
  "runtime.plugin": %s,
  "files.associations": { "*.alua": "lua" },
  "workspace.library": [%s]
}
]]

---@param folder string as `--types` prints it
---@return string json
return function(folder)
  return SETTINGS:format(_VERSION, quote(folder .. "/microtask/editor/plugin.lua"), quote(folder))
end
