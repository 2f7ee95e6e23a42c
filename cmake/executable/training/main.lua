-- What the executable is trained on: the kinds of program that people write with it. It shares no
-- code with the benchmarks, so that what they measure holds for other programs too.
for _, name in ipairs { "reports", "builder", "game", "shop" } do
  local began = os.clock()
  await(spawn(require(name)))
  print(("%s took %.1f s"):format(name, os.clock() - began))
end
