-- A script with a bug. The host's time limit stops it, and the game goes on.
setTimeout(function()
  while true do
    pcall(math.random)
  end
end, 100)
return "a loop left behind"
