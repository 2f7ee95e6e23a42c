-- Holds docs/reference/ against what the modules and the command really have, both ways.
local markdown = require "spec.support.markdown"
local programs = require "spec.support.programs"
local support = require "spec.support.init"

local FOLDER = "docs/reference/"

--- A program requires neither: they are the command, and what the output of `compile` calls.
local PRIVATE_MODULES = { cli = true, compiled = true }

--- A kind of object whose methods have their entries under another kind's word.
local DESCRIBED_AS = { workerChannel = "channel" }

--- These give a promise, but begin no wait of their own.
local NOTHING_TO_CANCEL = "Promise.new Promise.reject Promise.resolve Promise.try "
  .. "Promise.withResolvers"

--- The specimens lack these, since they are closed, on TCP and without TLS.
local ABSENT_FIELDS = "bound.descriptor bound.path server.path stream.alpn"

--- These fields are private callbacks that an object keeps, and not methods.
local CALLBACKS = "cluster:newMember cluster:resolveChanged parts:blame registry:cleanUp "
  .. "registry:inContext"

local function has(list, word)
  return (" " .. list .. " "):find(" " .. word .. " ", 1, true) ~= nil
end

local function assertNone(what, problems)
  table.sort(problems)
  assert(#problems == 0, what .. ":\n" .. table.concat(problems, "\n"), 2)
end

--- Each public module, by the word that begins its entries.
local function findModules()
  local modules = { microtask = require "microtask" }
  for _, path in ipairs(support.lines "ls lua/microtask/*.lua") do
    local word = path:match "([%w_]+)%.lua$"
    modules[word] = not PRIVATE_MODULES[word] and require("microtask." .. word) or nil
  end
  return modules
end

--- Adds a module's names, such as `fs.open`, and those of its classes, such as `Promise.all`.
local function addExports(exports, word, value)
  if type(value) ~= "table" then
    exports[word] = value
    return
  end
  for key, field in pairs(value) do
    if type(field) == "table" and not getmetatable(field) then
      addExports(exports, key, field)
    else
      exports[word .. "." .. key] = field
    end
  end
end

local function index(object, key)
  return object[key]
end

--- Some objects raise when they are asked for a field that they lack.
local function fieldOf(object, key)
  local ok, value = pcall(index, object, key)
  if ok then
    return value
  end
end

--- An object's methods, by name. Where `__index` is a function, they are in one of its upvalues.
local function methodsOf(object)
  local lookUp = (debug.getmetatable(object) or {}).__index
  local places, methods = { object, lookUp }, {}
  for position = 1, type(lookUp) == "function" and debug.getinfo(lookUp, "u").nups or 0 do
    places[position + 2] = select(2, debug.getupvalue(lookUp, position))
  end
  for _, place in pairs(places) do
    for key, value in pairs(type(place) == "table" and place or {}) do
      -- A class's constructor may share the table of its methods.
      if type(value) == "function" and key ~= "new" and fieldOf(object, key) == value then
        methods[key] = value
      end
    end
  end
  return methods
end

describe("the reference", function()
  local pages, entries = support.lines("ls " .. FOLDER), markdown.entries()
  local modules, objects
  local exports, isEntry = {}, {}

  setup(function()
    modules, objects = findModules(), require "spec.support.specimens"()
    for word, module in pairs(modules) do
      addExports(exports, word, module)
    end
    for _, entry in ipairs(entries) do
      isEntry[entry.name] = true
    end
  end)

  --- The function or the field that a heading names, if there is one.
  local function lookUp(name)
    local word, separator, key = name:match "^(%w+)([.:])(%w+)$"
    if separator == ":" then
      return objects[word] and methodsOf(objects[word])[key]
    end
    return exports[name] or fieldOf(modules[word], key) or fieldOf(objects[word], key)
  end

  it("has a page for each public module", function()
    local problems = {}
    for word in pairs(modules) do
      local file <close> = io.open(FOLDER .. word .. ".md")
      local title = word == "microtask" and "# microtask" or "# microtask." .. word
      problems[#problems + 1] = not (file and file:read() == title) and word or nil
    end
    assertNone("no page has the title of", problems)
  end)

  it("lists each page in its index", function()
    local problems, text = {}, support.readFile(FOLDER .. "README.md")
    for _, page in ipairs(pages) do
      local isListed = page == "README.md" or text:find("\n| %b[]%(" .. page .. "%) |")
      problems[#problems + 1] = not isListed and page or nil
    end
    assertNone("README.md has no row for", problems)
  end)

  it("has an entry for each export, and for each function of an exported class", function()
    local problems = {}
    for name in pairs(exports) do
      local isThere = isEntry[name] or isEntry[name:gsub("%.", ":")]
      problems[#problems + 1] = not isThere and name or nil
    end
    assertNone("there is no entry for", problems)
  end)

  it("has an entry for each method of each kind of object", function()
    -- Kinds may share methods, as a file does with every stream.
    local problems, described = {}, {}
    for _, entry in ipairs(entries) do
      described[tostring(lookUp(entry.name)) .. entry.name:match "%w*$"] = true
    end
    for word, object in pairs(objects) do
      local methods = methodsOf(object)
      assert(next(methods) or word == "part", "found no method of " .. word)
      for key, method in pairs(methods) do
        local name = (DESCRIBED_AS[word] or word) .. ":" .. key
        local isThere = isEntry[name] or described[tostring(method) .. key] or has(CALLBACKS, name)
        problems[#problems + 1] = not isThere and name or nil
      end
    end
    assertNone("there is no entry for", problems)
  end)

  it("names only what exists, and names it once", function()
    local problems, seen = {}, {}
    for _, entry in ipairs(entries) do
      if seen[entry.name] or lookUp(entry.name) == nil and not has(ABSENT_FIELDS, entry.name) then
        problems[#problems + 1] = entry.path .. " " .. entry.name
      end
      seen[entry.name] = true
    end
    assertNone("repeated, or neither exported nor in spec/support/specimens.lua", problems)
  end)

  it("names only what exists in its tables of fields", function()
    local problems, fields = {}, markdown.fields()
    assert.is_true(#fields > 20)
    for _, name in ipairs(fields) do
      local word, key = name:match "(.*)%.(.*)"
      problems[#problems + 1] = fieldOf(objects[word], key) == nil and name or nil
    end
    assertNone("no object of spec/support/specimens.lua has", problems)
  end)

  it("begins each entry with its signature", function()
    local problems = {}
    for _, entry in ipairs(entries) do
      problems[#problems + 1] = not entry.signature and entry.path .. " " .. entry.name or nil
    end
    assertNone("there is no signature for", problems)
  end)

  it("says what cancelling does to each call that waits", function()
    local problems = {}
    for _, entry in ipairs(entries) do
      local waits = entry.givesPromise and not has(NOTHING_TO_CANCEL, entry.name)
      if waits and not entry.text:find "\n%*%*Cancelling%*%*" then
        problems[#problems + 1] = entry.path .. " " .. entry.name
      end
    end
    assertNone("there is no **Cancelling** paragraph for", problems)
  end)

  -- manual_spec.lua runs them. An example that is a spec must pass, and so need not print.
  it("has an example on each page that says what it prints", function()
    local problems = {}
    for _, page in ipairs(pages) do
      local isRun = false
      for _, block in ipairs(programs.blocksOf(support.readFile(FOLDER .. page))) do
        isRun = isRun or programs.expectedOutput(block.source) ~= "" or block.name:find "_spec"
      end
      problems[#problems + 1] = not isRun and page or nil
    end
    assertNone("there is no such example in", problems)
  end)
end)

describe("the reference of the command", function()
  local function addOptions(options, text)
    for option in (" " .. text):gmatch "[ `](%-%-?%a[%w-]*)" do
      options[option] = true
    end
  end

  it("has a row for each option of --help, and for no other", function()
    -- A subcommand's options are in a table whose first column is headed with its name. Its
    -- `--help` is described with the command's.
    local described, subcommand = { [""] = {}, compile = {}, build = {} }, ""
    for line in io.lines(FOLDER .. "command.md") do
      local cell = line:match "^| (.-) |"
      subcommand = line == "" and "" or line:match "^| Option of `(%a+)`" or subcommand
      addOptions(described[subcommand], cell or "")
    end
    for name, options in pairs(described) do
      local offered = {}
      addOptions(options, name ~= "" and "-h --help" or "")
      for _, line in ipairs(support.lines(("%s %s --help"):format(support.command, name))) do
        addOptions(offered, (line .. "  "):match "^ +(%-.-)  " or "")
      end
      assert.same({ [name] = offered }, { [name] = options })
    end
  end)
end)

describe("a link", function()
  it("has the anchor that GitHub gives a heading", function()
    local page = "# A_b: `c.d`, [e](f.md) — g-h\n## x\n```sh\n# comment\n```\n### X\n## x\n"
    local expected = { ["a_b-cd-e--g-h"] = true, x = true, ["x-1"] = true, ["x-2"] = true }
    assert.same(expected, markdown.anchors(page))
  end)

  it("is found in prose, and not in code", function()
    local page = "[`a`](a.md#B) `t[1](x)` [b](https://b) ![c\nd](c.png 'C')\n[e]: e.md\n"
    assert.same({ "a.md#B", "c.png", "e.md" }, markdown.links(page .. "```\nt[1](y)\n```\n"))
  end)

  it("leads to a file and a heading that exist, in each Markdown file", function()
    local problems, paths = {}, markdown.files()
    assert.is_true(#paths > 20)
    for _, path in ipairs(paths) do
      for _, link in ipairs(markdown.links(support.readFile(path))) do
        local name, anchor = link:match "^([^#]*)#?(.*)"
        local file <close> = io.open(name == "" and path or (path:match ".*/" or "") .. name)
        if not file or anchor ~= "" and not markdown.anchors(file:read "a" or "")[anchor] then
          problems[#problems + 1] = path .. " " .. link
        end
      end
    end
    assertNone("these lead nowhere", problems)
  end)
end)
