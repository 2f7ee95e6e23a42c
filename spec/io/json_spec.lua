local dkjson = require "dkjson"
local json = require "microtask.json"
local support = require "spec.support.init"

local encode, decode, raises = json.encode, json.decode, support.raises

local function nested(depth)
  return ("["):rep(depth) .. ("]"):rep(depth)
end

--- Node's verdict on each text: what it writes for the value, or else false.
local function askNode(texts)
  local directory <close> = support.directory()
  directory.write("texts", encode(texts))
  directory.write(
    "ask.js",
    [[
    const texts = JSON.parse(require("fs").readFileSync("texts", "utf8"));
    const verdict = (text) => {
      try { return JSON.stringify(JSON.parse(text)); } catch { return false; }
    };
    console.log(JSON.stringify(texts.map(verdict)));
  ]]
  )
  return decode(directory.shell("node ask.js").stdout)
end

describe("json.decode", function()
  it("reads each kind of value", function()
    local text =
      '\239\187\191 {"a": [1, -2.5e1, true, false, "x\\u0000\\n\\u00e9\\ud83d\\ude00é"]}\r\n'
    assert.same({ a = { 1, -25, true, false, "x\0\né😀é" } }, decode(text))
    assert.same({ 7, "" }, { decode "7", decode '""' })
  end)

  it("keeps an integer that fits, and makes a float of a fraction or an exponent", function()
    for text, kind in pairs {
      ["9223372036854775807"] = "integer",
      ["-9223372036854775808"] = "integer",
      ["-0"] = "integer",
      ["9223372036854775808.0"] = "float",
      ["9223372036854775808e0"] = "float",
      ["1.0"] = "float",
      ["1e2"] = "float",
      ["0." .. ("3"):rep(500)] = "float",
    } do
      assert.same({ tonumber(text), kind }, { decode(text), math.type(decode(text)) })
    end
  end)

  it("rounds a float as the C library does #large", function()
    local function check(format, ...)
      local text = format:format(...)
      assert(("%a"):format(decode(text)) == ("%a"):format(tonumber(text)), text)
    end
    math.randomseed(16)
    for power = -345, 330 do
      for _ = 1, 10 do
        check("%de%d", math.random(0) >> math.random(63), power)
      end
      -- An odd number of 54 bits is halfway between two floats.
      local tie = math.random(1 << 53, 1 << 54) | 1
      for step = -1, 1 do
        check("-%d.0", (tie << math.random(0, 8)) + step)
        check("%dE-2", tie * 25 + step)
      end
      check("0.%020d%d", math.random(0) >> math.random(63), math.random(1000))
    end
    check "1.7976931348623159e308"
    check "2.2250738585072011e-308"
    check "-0e+99999999999999999999"
    check "1e-99999999999999999999"
  end)

  it("gives arrays that stay arrays, however many items are removed", function()
    local list = decode("[" .. ("0,"):rep(19) .. "1]")
    for index = 1, 19 do
      list[index] = nil
    end
    assert.equal("[" .. ("null,"):rep(19) .. "1]", json.encode(list))
    list[1e12] = 1
    support.raises("over 1000000 holes", json.encode, { items = list })
    support.raises("value.items", json.encode, { items = list })
  end)

  it("fills a table of any size, wherever its null is #heavy", function()
    for size = 1, 70 do
      for hole = 1, size + 1 do
        local items, members, array, object = {}, {}, {}, {}
        for index = 1, size do
          array[index] = index ~= hole and index or nil
          object["k" .. index % 40] = array[index]
          items[index] = array[index] or "null"
          members[index] = ('"k%d":%s'):format(index % 40, items[index])
        end
        array.n = hole <= size and size or nil
        assert.same(array, decode("[" .. table.concat(items, ",") .. "]"))
        assert.same(object, decode("{" .. table.concat(members, ",") .. "}"))
      end
    end
  end)

  it("says what is wrong", function()
    for text, problem in pairs {
      ["[1 2"] = "it ends too early",
      ["[1 2]"] = "after array element",
      ['{"a":1]'] = "after key and value",
      ["{1:2}"] = "invalid object key",
      ['{"a",'] = "separated by a colon",
      ["[,"] = "unallowed token",
      ["[1 nul]"] = "invalid string in json text",
      ["[é]"] = "invalid char in json text",
      ["[\255]"] = "invalid UTF-8",
      ["[-\f"] = "a control character",
      ["// a"] = "probable comment",
      ["-a"] = "after the minus sign",
      ["1.e"] = "after the decimal point",
      ["1e+a"] = "after the exponent",
      ['"\\x"'] = "occurs before a character",
      ['"\\ud800\\u12g4"'] = "(non-hex)",
      ['"\n"'] = "invalid character inside string",
      ["1 ?"] = "more follows the value",
    } do
      raises(problem, decode, text)
    end
  end)

  it("makes U+FFFD of a lone surrogate, and keeps what follows it", function()
    assert.equal("\u{FFFD}A", decode [["\ud800\u0041"]])
    assert.equal("\u{FFFD}\u{10000}\u{FFFD}", decode [["\ud800\ud800\udc00\udc00"]])
    assert.equal("\\ud800\u{FFFD}\n", decode [["\\ud800\uD800\n"]])
  end)

  it("gives null as nil, or as what is asked for", function()
    assert.same({ 1, nil, 3, n = 3 }, decode "[1,null,3]")
    assert.same({}, decode '{"a":1,"a":null}')
    assert.is_nil(decode "null")
    assert.same({ false }, decode("[null]", { null = false }))
    assert.equal(json.null, decode('{"a":null}', { null = json.null }).a)
  end)

  it(
    "lets the last of a repeated key decide, without rebuilding the object for each #large",
    function()
      assert.same({ a = 2 }, decode '{"a":1,"a":null,"a":2,"b":{},"b":null,"c":null}')
      -- The table is one short of full. Were each key removed at once, this would take minutes.
      local members = {}
      for index = 1, (1 << 17) - 1 do
        members[index] = ('"%x":1'):format(index)
      end
      for index = 1, 100000 do
        members[#members + 1] = ('"x%x":1,"x%x":null'):format(index, index)
      end
      local value = decode("{" .. table.concat(members, ",") .. "}")
      assert.same({ 1 }, { value.ff, value.xff })
    end
  )

  it("refuses all else, with the position", function()
    for text, position in pairs {
      [""] = 1,
      ["[1 2 3]"] = 4,
      ["[1,]"] = 4,
      ["01"] = 2,
      ['{"a"}'] = 5,
      ['{"a" "bcdefgh"}'] = 6,
      ['{"a":1 "bcdefgh"}'] = 8,
      ["[1, :]"] = 5,
      ['["abc\1"]'] = 6,
      ["\239\187\191[?"] = 5,
      ['{}"'] = 3,
      ['1 "abc'] = 3,
      ["[1,\f2]"] = 4,
      ["1\v"] = 2,
      ["1\0"] = 2,
      ['"\192\175"'] = 2,
      ['"\237\160\128"'] = 2,
      ['"\244\144\128\128"'] = 2,
      ['["a"'] = 5,
      ["tru"] = 4,
      [nested(1001)] = 1001,
    } do
      local reason = raises("position " .. position, decode, text)
      assert.same({ "SyntaxError", position }, { reason.name, reason.position })
    end
    raises("line 2, column 3", decode, "[\n  x]")
    raises("bad argument #1 to 'decode'", decode, 1)
    raises("unknown option", decode, "1", { nul = 1 })
  end)

  it("agrees with Node on mutated texts #large", function()
    local seed = [[{"a": [1, -0.5, 2e3, true, null], "b\n": {"c": "\u00e9\"", "d": []} }]]
    local pieces, texts = [[{}[]",:\u01.-+eE tn]] .. "\t\n\f\1", {}
    math.randomseed(14)
    for index = 1, 20000 do
      local text = seed:sub(math.random(4) == 1 and math.random(#seed) or 1)
      for _ = 1, math.random(2) do
        local at, piece = math.random(#text + 1), math.random(#pieces + 5)
        text = text:sub(1, at - 1) .. pieces:sub(piece, piece) .. text:sub(at + math.random(0, 1))
      end
      texts[index] = math.random(4) == 1 and text:sub(1, math.random(12)) or text
    end
    local accepted = 0
    for index, verdict in ipairs(askNode(texts)) do
      local ok, value = pcall(decode, texts[index])
      assert(ok == (verdict ~= false), texts[index])
      if ok then
        accepted = accepted + 1
        assert.same(decode(verdict), value)
      end
    end
    assert(accepted > 1000)
  end)
end)

describe("json.encode", function()
  it("writes what decode has read", function()
    for _, text in ipairs {
      "{}",
      "[]",
      "[null]",
      '{"n":3}',
      '{"1":[1,null,"\\u0001\\"é"]}',
      nested(1000),
    } do
      assert.equal(text, encode(decode(text)))
    end
  end)

  it("writes the shortest number that reads back the same #large", function()
    assert.equal(
      "[1,1.0,-0.0,1e-7,1766783561.123456,null,null]",
      encode { 1, 1.0, -0.0, 1e-7, 1766783561.123456, 0 / 0, math.huge }
    )
    local texts = {}
    for exponent = -1074, 1023 do
      texts[#texts + 1] = encode(2.0 ^ exponent)
    end
    math.randomseed(15)
    for _ = 1, 5000 do
      local number = ("d"):unpack(("j"):pack(math.random(0) & ~(1 << 52)))
      texts[#texts + 1] = encode(number)
      assert.equal(number, decode(encode(number)))
      texts[#texts + 1] = encode(math.random(1 << 53) / 2 ^ math.random(0, 60))
      assert.equal(#texts / 100, tonumber(encode(#texts / 100)))
    end
    for bits = 1, 52 do
      texts[#texts + 1] = encode(math.random(1 << bits) * 2.0 ^ -1074)
      texts[#texts + 1] = encode(tonumber(("%de-%d"):format(bits, 310 + bits % 14)))
    end
    local function digitsOf(text)
      return text:gsub("e.*", ""):gsub("%D", ""):match "^0*(.-)0*$"
    end
    for index, shortest in ipairs(askNode(texts)) do
      assert.equal(digitsOf(shortest), digitsOf(texts[index]), shortest)
    end
  end)

  it("writes an exponent only for a small float, or in the place of many zeros", function()
    local text = "[0.0001,1.5e-5,100000000000000.0,1e+15,1234567890123456.0,1.234567890123456e+16,"
      .. "12345678901234568.0,-1.7976931348623157e+308,5e-324,-9223372036854775808]"
    assert.equal(text, encode(decode(text)))
  end)

  it("treats a byte alike at any place in a string, as decode does #large", function()
    local escapes = { ["\0"] = "\\u0000", ["\31"] = "\\u001f", ['"'] = '\\"', ["\\"] = "\\\\" }
    local edges = '\0\31 "\\\127\128\143\144\159\160\191\192\193\194\223\224\237\239\240\244\245'
    local fillers = { "a", "é", "日", "😀" }
    local function pad()
      return fillers[math.random(#fillers)]:rep(math.random(0, 20))
    end
    math.randomseed(17)
    for _ = 1, 40000 do
      local bytes = { edges:byte(math.random(#edges)) }
      for index = 2, math.random(4) do
        bytes[index] = edges:byte(math.random(6, 13))
      end
      local value = pad() .. string.char(table.unpack(bytes)) .. pad()
      local text = '"' .. value:gsub('[\0\31"\\]', escapes) .. '"'
      local _, fault = utf8.len(text)
      if fault then
        assert(not pcall(encode, value) and select(2, pcall(decode, text)).position == fault, text)
      else
        assert(encode(value) == text and decode(text) == value, text)
      end
    end
  end)

  it("maps tables as dkjson does", function()
    local function with(meta, t)
      return setmetatable(t or {}, meta)
    end
    for _, value in ipairs {
      {},
      { 1, nil, 3 },
      table.pack(1, nil),
      { [20] = 1 },
      { [0] = 1, [1.5] = 2 },
      { 1, n = "x" },
      { dkjson.null, json.null },
      with { __jsontype = "object" },
      with({ __jsontype = "object" }, { 1 }),
      with({ __jsonorder = { "z", "missing", "b" } }, { b = 1, z = 2, a = 3 }),
      with {
        __tojson = function()
          return '"custom"'
        end,
      },
      with {
        __tojson = function(_, state)
          return dkjson.encode({ 5 }, state)
        end,
      },
      with {
        __pairs = function()
          return pairs { hidden = true }
        end,
      },
    } do
      assert.same(decode(dkjson.encode(value)), decode(encode(value)))
      assert.equal(dkjson.encode(value):sub(1, 1), encode(value):sub(1, 1))
    end
    assert.equal('{"z":2,"a":1}', encode(with({ __jsonorder = { "z", "a" } }, { a = 1, z = 2 })))
  end)

  it("makes an object of a table with only n, unless it is marked", function()
    assert.equal('{"n":3}', encode { n = 3 })
    assert.equal("[null,null]", encode(json.array { n = 2 }))
    assert.equal('[{},{"1":"a"},[]]', encode { json.object {}, json.object { "a" }, json.array() })
    local class = {}
    local instance = json.object(setmetatable({}, class))
    assert.same({ "{}", true }, { encode(instance), getmetatable(instance) == class })
  end)

  it(
    "keeps the order of __pairs, and bears a __tojson that writes numbers or has a cycle",
    function()
      local keys, position = { "z", "m", "a", "q" }, 0
      local ordered = setmetatable({}, {
        __pairs = function()
          return function()
            position = position + 1
            return keys[position], position
          end
        end,
      })
      assert.equal('{"z":1,"m":2,"a":3,"q":4}', encode(ordered))
      local custom = {}
      function custom.__tojson(_, state)
        table.move({ "[", 1, "]" }, 1, 3, state.bufferlen + 1, state.buffer)
        state.bufferlen = state.bufferlen + 3
        return true
      end
      assert.equal("[[1]]", encode { setmetatable({}, custom) })
      for _, depth in ipairs { 0, 900 } do
        function custom.__tojson(value)
          for _ = 1, depth do
            value = { value }
          end
          return encode(value)
        end
        assert.equal("TypeError", raises("JSON cannot hold", encode, setmetatable({}, custom)).name)
      end
      assert.equal(nested(1000), encode(decode(nested(1000))))
    end
  )

  it("bears a long text that another is written inside, or that fails in a coroutine", function()
    local long = ("x"):rep(5000)
    local inner = setmetatable({}, {
      __tojson = function()
        assert.is_false(coroutine.resume(coroutine.create(encode), { long, print }))
        collectgarbage()
        return encode(long)
      end,
    })
    assert.same({ long, long, long }, decode(encode { long, inner, long }))
  end)

  it("refuses options, which it does not have", function()
    raises("#2 to", encode, {}, { indent = true })
    raises("unknown option 'indent'", encode, {}, { indent = true })
    raises("unknown option 'deep'", json.object, {}, { deep = true })
    raises("unknown option 'deep'", json.array, {}, { deep = true })
    assert.equal("1", encode(1, 2))
  end)

  it("names the place where a cycle first closes, however long it is", function()
    for _, length in ipairs { 1, 3, 7, 700 } do
      local first = {}
      local last = first
      for _ = 2, length do
        last[1] = {}
        last = last[1]
      end
      last[1] = first
      local path = "value.a.b" .. (length < 18 and ("[1]"):rep(length) or ("[1]"):rep(18) .. "...")
      local reason = raises("a cycle", encode, { a = { b = first } })
      assert.equal("JSON cannot hold a cycle, at " .. path, reason.message)
    end
  end)

  it("names the path of what JSON cannot hold", function()
    local loop, shared = { items = {} }, {}
    loop.items[1] = loop
    assert.equal("[[],[]]", encode { shared, shared })
    assert.equal("TypeError", raises("a cycle, at value.items[1]", encode, loop).name)
    raises('a function, at value[2]["a b"]', encode, { 1, { ["a b"] = print } })
    raises("not valid UTF-8, at value.name", encode, { name = "\255" })
    raises('not valid UTF-8, at value["\\255"]', encode, { ["\255"] = 1 })
    raises("a key that is", encode, { [true] = 1 })
    raises("both as a number and as a string", encode, { "lost", ["1"] = "kept" })
    assert.equal("TypeError", raises("1000 levels", encode, { decode(nested(1000)) }).name)
  end)
end)

describe("an integer that is too large for Lua", function()
  local ID = "18446744073709551557"

  it("keeps its digits", function()
    for _, digits in ipairs {
      ID,
      "9223372036854775808",
      "-9223372036854775809",
      "100000000000000000000",
      "-" .. ("7"):rep(1000),
    } do
      local value = decode(digits)
      assert.same({ digits, digits }, { tostring(value), encode(value) })
      assert.equal("<" .. digits .. digits .. "1", "<" .. value .. value .. 1)
      assert.equal("[" .. digits .. "]", dkjson.encode(decode("[" .. digits .. "]")))
    end
  end)

  it("is one value for the same digits, and so is good as a key", function()
    local names = { [decode(ID)] = "found" }
    collectgarbage()
    assert.equal("found", names[decode('{"id":' .. ID .. "}").id])
    assert.is_nil(names[decode "18446744073709551558"])
    assert.equal('{"' .. ID .. '":"found"}', encode(names))
  end)

  it("calculates and compares as the nearest float", function()
    for _, operator in ipairs { "+", "-", "*", "/", "//", "%", "^", "<", "<=", ">", ">=", "+ -" } do
      local apply = load("local a, b = ...; return a " .. operator .. " b")
      local value, float = decode(ID), tonumber(ID)
      assert.equal(apply(float, 3), apply(value, 3))
      assert.equal(apply(0.5, float), apply(0.5, value))
      assert.equal(apply(float, float), apply(value, value))
    end
    assert.equal(math.huge, decode(("9"):rep(400)) + 0)
    raises("attempt to compare", function()
      return decode(ID) < "1"
    end)
    raises("LargeInteger", math.floor, decode(ID))
  end)

  it("is collected", function()
    local weak = setmetatable({ decode "18446744073709551000" }, { __mode = "v" })
    support.kilobytes()
    assert.is_nil(weak[1])
  end)
end)

describe("decoded JSON, through a worker,", function()
  local await, worker = require("microtask").await, require "microtask.worker"
  local TEXT = '[{},[],null,[null],[1,null,null],{"n":2},{"1":{}},18446744073709551557,null,'
    .. ("9"):rep(300)
    .. ","
    .. ("9"):rep(300)
    .. "]"

  it("comes back unchanged from one that has not loaded the module", function()
    local w = worker.spawn "spec.support.service"
    for _, text in ipairs { TEXT, "null", "{}", nested(1000):gsub("%[%]", "[null]") .. "" } do
      assert.equal(text, encode(await(w:call("echo", decode(text)))))
      assert.equal(text, encode(await(w:call("echo", decode(text, { null = json.null })))))
    end
    await(w:close())
  end)

  it("is the worker's own null, marks and integers there, and ours here", function()
    local value = decode(TEXT, { null = json.null })
    local text, isNull, made = await(worker.run(function(given, keyed)
      return json.encode(given), given[9] == json.null, { keyed, keyed[given[8]], json.null }
    end, value, { [value[8]] = json.object() }))
    assert.same({ TEXT, true }, { text, isNull })
    assert.equal("{}", encode(made[2]))
    assert.is_true(made[1][value[8]] == made[2] and made[3] == json.null)
  end)
end)

describe("a promise in the place of a value", function()
  it("is named as a forgotten await", function()
    local promise = require("microtask").Promise.resolve()
    support.raises("forget to await it?), at value.text", json.encode, { text = promise })
  end)
end)
