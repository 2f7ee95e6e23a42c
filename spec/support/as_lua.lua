-- As the executable's LUA_INIT, makes `microtask --as-lua [-e CODE] [SCRIPT ARGS]` act as plain
-- `lua` does. The specs need a state with no scope around it, and none of the command's globals.
if arg[1] ~= "--as-lua" then
  return
end

local function run(...)
  local at = 1
  while select(at, ...) == "-e" do
    at = at + 2
  end
  local words, script = { [0] = arg[0], ... }, select(at, ...)
  _G.arg = table.move(words, 0, #words, script and -at or 0, {})
  for index = 2, at, 2 do
    assert(load(words[index], "=(command line)"))()
  end
  if script then
    assert(loadfile(script))(select(at + 1, ...))
  end
end

local ok, report = xpcall(run, function(reason)
  return debug.traceback(tostring(reason), 2)
end, table.unpack(arg, 2))
if not ok then
  io.stderr:write("lua: ", report, "\n")
end
os.exit(ok, true)
