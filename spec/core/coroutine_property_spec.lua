-- Random programs must see the same under `microtask.coroutine` as under Lua's own library.
local microtask = require "microtask"
local ours = require "microtask.coroutine"
local support = require "spec.support.init"

local await = microtask.await

local SEEDS = tonumber(os.getenv "COROUTINE_SEEDS") or 150
local SLOTS = 3

-- In these, $c is a coroutine, $w a wrapped function, $v a list of values, and $b a block.
local SIMPLE = {
  "see(L().resume($c, $v))",
  "see(L().resume($c, $v))",
  "see(pcall($w, $v))",
  "see($w($v))",
  "see(L().close($c))",
  "see(pcall(L().close, $c))",
  "see(L().status($c), L().isyieldable($c), L().isyieldable(), L().running() == $c)",
  "see(pcall(L().resume, L().running()))",
  "see(assert(L().resume($c)))",
  "see(pcall(function() return (L().$f($v)) end))",
  "see(pcall(L().$f, $v))",
  "pause()",
  "pause()",
  "pause()",
}
local LEAVING = {
  "see(L().yield($v))",
  "see(L().yield($v))",
  "see(L().yield($v))",
  "see(pcall(L().yield, $v))",
  "see(pcall(string.gsub, 'a', '.', L().yield))",
  "error($e, $l)",
  "do return $v end",
}
local NESTED = {
  "$c = L().create(function(...) see(...)\n$b end)\nsee(L().resume($c, $v))",
  "$w = L().wrap(function(...) see(...)\n$b end)\nsee(pcall($w, $v))",
  "for item in L().wrap(function()\n$b end) do see(item) pause() end",
  "see(L().wrap(function()\n$b end)())",
  "see(pcall(function()\n$b end))",
  "see(xpcall(function()\n$b end, show))",
  "do local _ <close> = closer(function(reason) see(reason)\n$s\n$x end)\n$b end",
}
local WORDS = {
  c = { "C[1]", "C[2]", "C[3]" },
  w = { "W[1]", "W[2]", "W[3]" },
  v = { "nil", "1", "'a', nil", "1, 2, 3", "none()", "many()", "io.stdout" },
  e = { "'text'", "REASON", "7", "nil", "'not enough memory'" },
  l = { "0", "1", "2" },
  f = { "create", "wrap", "resume", "status", "isyieldable" },
  x = { "", "", "error 'in close'" },
  s = SIMPLE,
}

local function pick(list)
  return list[math.random(#list)]
end

local function expand(template, depth)
  return (
    template:gsub("%$(%l)", function(letter)
      if letter ~= "b" then
        return expand(pick(WORDS[letter]), depth)
      end
      local lines = {}
      for index = 1, math.random(2, 5) do
        local kinds = depth < 4 and { SIMPLE, SIMPLE, LEAVING, NESTED, NESTED }
          or { SIMPLE, LEAVING }
        lines[index] = expand(pick(pick(kinds)), depth + 1) .. ";"
      end
      return table.concat(lines, "\n")
    end)
  )
end

local function show(value)
  local isPlain = type(value) ~= "table" and type(value) ~= "thread" and type(value) ~= "function"
  return isPlain and tostring(value) or type(value)
end

--- Runs a program with the library that `choose` gives each time, and returns all that it saw.
local function observe(source, choose, pause)
  local seen, closing = {}, 0
  local env = setmetatable({ L = choose, C = {}, W = {}, REASON = {}, show = show }, {
    __index = _G,
  })
  function env.see(...)
    local values = table.pack(...)
    for index = 1, values.n do
      values[index] = show(values[index])
    end
    seen[#seen + 1] = table.concat(values, ", ")
  end
  function env.none() end
  function env.many()
    return ("x"):rep(40):byte(1, -1)
  end
  function env.pause()
    if pause and closing == 0 then
      pause()
    end
  end
  function env.closer(fn)
    return support.defer(function(_, reason)
      closing = closing + 1
      local ok, problem = pcall(fn, reason)
      closing = closing - 1
      return ok or error(problem, 0)
    end)
  end
  for slot = 1, SLOTS do
    env.C[slot], env.W[slot] = choose().create(env.see), choose().wrap(env.see)
  end
  local main = assert(load(source, "=program", "t", env))
  for _ = 1, 3 do
    local root = choose().create(main)
    repeat
      env.see(choose().resume(root))
    until choose().status(root) == "dead"
    env.see(choose().close(root))
  end
  return seen
end

local function always(library)
  return function()
    return library
  end
end

local function forEachProgram(check)
  for seed = 1, SEEDS do
    math.randomseed(seed)
    local source = expand(("see(pcall(function()\n$b end))\n"):rep(3), 1)
    local expected = observe(source, always(coroutine))
    check(source, function(seen)
      for line = 1, math.max(#seen, #expected) do
        if seen[line] ~= expected[line] then
          local problem = "seed %d saw %q in place of %q, in:\n%s"
          error(problem:format(seed, tostring(seen[line]), tostring(expected[line]), source))
        end
      end
    end)
  end
end

describe("a random program of coroutines", function()
  it("sees the same as under Lua's own library", function()
    forEachProgram(function(source, compare)
      compare(observe(source, always(ours)))
    end)
  end)

  it("sees the same if it mixes the two", function()
    forEachProgram(function(source, compare)
      compare(observe(source, function()
        return pick { ours, coroutine }
      end))
    end)
  end)

  for name, start in pairs {
    ["at the top level"] = function(fn)
      return fn()
    end,
    ["in an async call"] = function(fn)
      return await(microtask.spawn(fn))
    end,
    ["in a generator"] = function(fn)
      return await(microtask.asyncGenerator(fn)():next()).value
    end,
  } do
    it("sees the same if it awaits " .. name .. ", and each await takes one job", function()
      local awaits = 0
      local function pause()
        local jobs = 0
        microtask.queueMicrotask(function()
          jobs = 1
          microtask.queueMicrotask(function()
            jobs = 2
          end)
        end)
        awaits = awaits + 1
        assert(await(microtask.Promise.resolve(awaits)) == awaits and jobs == 1)
        if awaits % 3 == 0 then
          assert(select(2, pcall(await, microtask.Promise.reject "no")) == "no")
        elseif awaits % 3 == 1 then
          await(microtask.nextTurn())
        end
      end
      forEachProgram(function(source, compare)
        compare(start(function()
          return observe(source, always(ours), pause)
        end))
      end)
      assert.is_true(awaits > SEEDS)
    end)
  end
end)
