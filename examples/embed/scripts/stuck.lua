-- A script with a bug. The host's time limit stops it, and the game goes on.
setImmediate(function()
  while true do
    pcall(math.random)
  end
end)
return "a loop left behind"
