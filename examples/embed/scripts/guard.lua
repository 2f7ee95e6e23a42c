-- A script with a coroutine of its own. `yield` goes to the loop below, and `await` to the game.
local patrol = coroutine.wrap(function()
  for _, place in ipairs { "gate", "tower" } do
    await(sleep(180))
    coroutine.yield(place)
  end
end)

for place in patrol do
  say("guard: at the " .. place)
end
return "nothing to report"
