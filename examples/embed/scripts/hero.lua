print "hero: loading"
local sprites = await(Promise.all { loadAsset "hero.png", loadAsset "sword.png" })
print("hero: got " .. table.concat(sprites, " and "))
for step = 1, 2 do
  await(sleep(20))
  print("hero: step " .. step)
end
return "a treasure"
