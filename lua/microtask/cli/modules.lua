-- A script loads its own copy of each module that the command has used. argparse, for one, keeps
-- the `arg` that it finds as it is loaded. This must be loaded before any of them.

local wasLoaded = {}
for name in pairs(package.loaded) do
  wasLoaded[name] = true
end

--- The library's own modules stay, since the script shares the runtime with the command.
return function()
  for name in pairs(package.loaded) do
    if not (wasLoaded[name] or name:find "^microtask%f[.\0]") then
      package.loaded[name] = nil
    end
  end
end
