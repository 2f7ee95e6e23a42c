-- A cut-scene. It knows nothing of pauses or slow motion: `sleep` follows the game's clock.
local sprites = await(Promise.all { loadAsset "hero.png", loadAsset "sword.png" })
say("hero: got " .. table.concat(sprites, " and "))
for step = 1, 4 do
  await(sleep(100))
  say("hero: step " .. step)
end
await(sleep(2000))
return "a treasure"
