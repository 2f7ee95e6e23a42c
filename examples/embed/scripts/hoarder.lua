-- A script that leaks. The host's memory limit stops and closes it, and the game goes on.
local screenshots = {}
setInterval(function()
  table.insert(screenshots, ("x"):rep(40000))
end, 20)
return "a timer that leaks"
