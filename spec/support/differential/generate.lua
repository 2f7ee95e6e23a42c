-- Writes one random program in both Lua and JavaScript. A piece of code is a pair {lua, js}.
-- Each program has a journal `note`, a list `saved` of promises, and `watch` to note an outcome.

local random = math.random

local nextId, isAsync, isGenerator

local function id()
  nextId = nextId + 1
  return { tostring(nextId), tostring(nextId) }
end

--- Fills each `$n` of both templates with the nth piece.
local function code(lua, js, ...)
  local pieces = { ... }
  local function fill(template, side)
    return (
      template:gsub("%$(%d)", function(index)
        return pieces[tonumber(index)][side]
      end)
    )
  end
  return { fill(lua, 1), fill(js or lua, 2) }
end

local function pick(choices, depth)
  return choices[random(depth > 0 and #choices or choices.simple)](depth - 1)
end

local values, promises, statements, asyncStatements

local function value(depth)
  return pick(values, depth)
end

local function promise(depth)
  return pick(promises, depth)
end

local function block(depth, most)
  local result = code ""
  for _ = 1, random(0, most) do
    local choices = isAsync and random(2) == 1 and asyncStatements or statements
    result = code("$1$2; ", nil, result, pick(choices, depth))
  end
  return result
end

local function ending(depth)
  local choice = random(6)
  if choice == 1 then
    return code("error($1, 0)", "throw $1", id())
  end
  return choice == 2 and code "" or code("return $1", nil, value(depth))
end

local function body(depth, async, generator)
  local wasAsync, wasGenerator = isAsync, isGenerator
  isAsync, isGenerator = async, generator
  local result = code("note($1); $2$3", nil, id(), block(depth, async and 4 or 2), ending(depth))
  isAsync, isGenerator = wasAsync, wasGenerator
  return result
end

local function handler(depth)
  return code("function(v) note(v); $1 end", "(v) => { note(v); $1 }", body(depth))
end

local function callback(depth)
  return code("function() $1 end", "() => { $1 }", body(depth))
end

local function list(depth)
  local items = code ""
  for _ = 1, random(0, 3) do
    items = code("$1$2, ", nil, items, value(depth))
  end
  return code("{$1}", "[$1]", items)
end

local function settling(depth)
  local call = code(random(3) == 1 and "reject($1)" or "resolve($2)", nil, id(), value(depth))
  if random(2) == 1 then
    return call
  end
  local defer = code(({ "queueMicrotask", "nextTick", "setImmediate" })[random(3)])
  return code("$1(function() $2 end)", "$1(() => { $2 })", defer, call)
end

local function resolverBody(depth)
  local wasAsync = isAsync
  isAsync = false
  local second = random(4) == 1 and settling(depth) or code "note(0)"
  local result = code("note($1); $2; $3", nil, id(), settling(depth), second)
  isAsync = wasAsync
  return result
end

local function generator(depth)
  return code(
    "asyncGenerator(function() $1 end)()",
    "(async function* () { $1 })()",
    body(depth, true, true)
  )
end

values = {
  simple = 1,
  id,
  id,
  promise,
  promise,
  function(depth)
    return code(
      "({ andThen = function(_, resolve, reject) $1 end })",
      "({ then(resolve, reject) { $1 } })",
      resolverBody(depth)
    )
  end,
}

promises = {
  simple = 3,
  function(depth)
    return code("Promise.resolve($1)", nil, value(depth))
  end,
  function()
    return code("Promise.reject($1)", nil, id())
  end,
  function()
    return code("recall($1)", nil, id())
  end,
  function(depth)
    return code("save($1)", nil, promise(depth))
  end,
  function(depth)
    return code(
      "Promise.new(function(resolve, reject) $1 end)",
      "new Promise((resolve, reject) => { $1 })",
      resolverBody(depth)
    )
  end,
  function(depth)
    return code("$1:andThen($2)", "$1.then($2)", promise(depth), handler(depth))
  end,
  function(depth)
    return code(
      "$1:andThen($2, $3)",
      "$1.then($2, $3)",
      promise(depth),
      handler(depth),
      handler(depth)
    )
  end,
  function(depth)
    return code("$1:andThen()", "$1.then()", promise(depth))
  end,
  function(depth)
    return code("$1:catch($2)", "$1.catch($2)", promise(depth), handler(depth))
  end,
  function(depth)
    return code("$1:finally($2)", "$1.finally($2)", promise(depth), callback(depth))
  end,
  function(depth)
    local name = code(({ "all", "allSettled", "any", "race" })[random(4)])
    return code("Promise.$1($2)", nil, name, list(depth))
  end,
  function(depth)
    return code("Promise.try($1)", "attempt($1)", callback(depth))
  end,
  function(depth)
    return code("spawn(function() $1 end)", "(async () => { $1 })()", body(depth, true))
  end,
  function(depth)
    return code("spawn(function() $1 end)", "(async () => { $1 })()", body(depth + 1, true))
  end,
}

local function request(depth)
  local choice = random(6)
  if choice == 1 then
    return code("g:throw($1)", "g.throw($1)", id())
  end
  return choice == 2 and code("g:close($1)", "g.return($1)", value(depth))
    or code("g:next($1)", "g.next($1)", id())
end

statements = {
  simple = 2,
  function()
    return code("note($1)", nil, id())
  end,
  function(depth)
    return code("watch($1)", nil, promise(depth + 1))
  end,
  function(depth)
    return code("watch($1)", nil, promise(depth + 1))
  end,
  function(depth)
    return code("save($1)", nil, promise(depth + 1))
  end,
  function(depth)
    local defer = code(({ "queueMicrotask", "nextTick", "setImmediate" })[random(3)])
    local wasAsync = isAsync
    isAsync = false
    local inner = block(depth, 3)
    isAsync = wasAsync
    return code("$1(function() note($2); $3 end)", "$1(() => { note($2); $3 })", defer, id(), inner)
  end,
  function(depth)
    local requests = code ""
    for _ = 1, random(4) do
      local pause = code(isAsync and random(2) == 1 and "await(0); " or "")
      requests = code("$1watch($2); $3", nil, requests, request(depth), pause)
    end
    return code("do local g = $1; $2 end", "{ const g = $1; $2 }", generator(depth + 1), requests)
  end,
}

asyncStatements = {
  simple = 2,
  function(depth)
    return code("note((await($1)))", "note(await ($1))", value(depth + 1))
  end,
  function(depth)
    if not isGenerator then
      return code("note((await($1)))", "note(await ($1))", value(depth + 1))
    end
    return code("note((yield($1)))", "note(yield ($1))", value(depth))
  end,
  function(depth)
    return code(
      "do local v = $1; note((select(2, pcall(await, v)))) end",
      "{ const v = $1; try { note(await v) } catch (e) { note(e) } }",
      value(depth + 1)
    )
  end,
  function(depth)
    local source = random(3) == 1 and list(depth) or generator(depth + 1)
    local exit = random(3) == 1 and code("if true then goto done$1 end", "break", id()) or code ""
    return code(
      "do for v in each($1) do note(v); $2$3 end $4 end",
      "for await (const v of $1) { if (v === undefined) throw 'nil item'; note(v); $2$3 }",
      source,
      block(depth, 1),
      exit,
      code((exit[1]:match "done%d+" or ""):gsub(".+", "::%0::") .. "")
    )
  end,
  function(depth)
    local wasGenerator = isGenerator
    isGenerator = false
    local cleanUp = block(depth, 2)
    isGenerator = wasGenerator
    return code(
      "do local _ <close> = defer(function() note($1); $2 end); $3 end",
      "try { $3 } finally { note($1); $2 }",
      id(),
      cleanUp,
      block(depth, 3)
    )
  end,
}

--- Returns the bodies of the Lua and the JavaScript program for a seed.
return function(seed)
  math.randomseed(seed)
  nextId, isAsync, isGenerator = 0, false, false
  local program = code ""
  for _ = 1, random(2, 4) do
    program = code("$1$2;\n", nil, program, pick(statements, random(3)))
  end
  return program[1], program[2]
end
