-- microtask editing.lua SERVER BUILD: asks the real lua-language-server what an editor would.
-- scripts/lint runs this, with the settings of `microtask --luarc` in BUILD/luarc.json.
-- luacheck: read globals await
local fs = require "microtask.fs"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"

local program, build = ...
local folder = build .. "/editing"

local STORE = [[
local store = {}
---@param id integer
async function store.load(id) return { title = "a", id = id } end
return store
]]

local MAIN = [[
#!/usr/bin/env microtask
local store = require "store"
local async function twice(text) return await store.load(1), text end
local label, note = "été 😀", await twice "a"
for await item in note do print("é", await store.load(2), item, label) end
]]

await(fs.mkdir(folder, { recursive = true }))
await(fs.writeFile(folder .. "/.luarc.json", await(fs.readFile(build .. "/luarc.json"))))
await(fs.writeFile(folder .. "/store.alua", "\239\187\191" .. STORE))

local server <close> = process.spawn({
  program,
  "--logpath=" .. build .. "/luals",
  "--metapath=" .. build .. "/luals-meta",
}, { stdin = "pipe" })

local function send(message)
  message.jsonrpc = "2.0"
  local body = json.encode(message)
  await(server.stdin:write(("Content-Length: %d\r\n\r\n"):format(#body), body))
end

local function receive()
  local length = tonumber(await(server.stdout:readUntil "\r\n\r\n"):match "%d+")
  return json.decode(await(server.stdout:read(length)))
end

local lastId = 0
local function ask(method, params)
  lastId = lastId + 1
  send { id = lastId, method = method, params = params }
  while true do
    local message = await(microtask.timeout(60000, receive))
    if message.method and message.id then
      send { id = message.id, result = json.null }
    elseif message.id == lastId then
      return message.result
    end
  end
end

local function toUri(path)
  return "file://"
    .. path:gsub("[^%w/._-]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
end

--- Where the text first occurs, in the protocol's lines and units of UTF-16.
local function locate(source, text)
  local before = source:sub(1, assert(source:find(text, 1, true), text) - 1)
  local column = before:match "[^\n]*$"
  local _, line = before:gsub("\n", "")
  local _, wide = column:gsub("[\240-\244]", "")
  return { line = line, character = utf8.len(column) + wide }
end

--- Opens a file, and gives a function that asks about the first letter of a text in it.
local function open(name, source)
  local document = { uri = toUri(folder .. "/" .. name), languageId = "lua", version = 1 }
  document.text = source
  send { method = "textDocument/didOpen", params = { textDocument = document } }
  return function(what, text)
    local params = { textDocument = { uri = document.uri }, position = locate(source, text) }
    return ask("textDocument/" .. what, params)
  end
end

local function expectHover(at, text, expected)
  local shown = assert(at("hover", text), "no hover at " .. text).contents.value
  assert(shown:find(expected, 1, true), ("the hover at %s is %s"):format(text, shown))
end

local function expectDefinition(at, text, name, source, target)
  local wanted, places = locate(source, target), at("definition", text)
  for _, place in ipairs(places or {}) do
    local start = place.range.start
    local isThere = start.line == wanted.line and start.character == wanted.character
    if isThere and place.uri:sub(-#name) == name then
      return
    end
  end
  error(("the definition of %s is %s"):format(text, json.encode(places)))
end

local function expectCompletion(at, text, expected)
  for _, item in ipairs(at("completion", text).items) do
    if item.label:match "^[%w_]*" == expected then
      return
    end
  end
  error(expected .. " is not offered")
end

ask("initialize", {
  rootUri = toUri(folder),
  capabilities = { general = { positionEncodings = { "utf-16" } } },
  initializationOptions = { trustByClient = true },
})
send { method = "initialized", params = { ready = true } }

for index, source in ipairs { MAIN, (MAIN:gsub("\n", "\r\n")) } do
  local name = ("main%d.alua"):format(index)
  local at = open(name, source)
  -- Unlike a hover, this waits until the server has read the workspace.
  expectDefinition(at, "load(2)", "store.alua", STORE, "load")
  expectDefinition(at, 'twice "a"', name, source, "twice")
  expectDefinition(at, "note do", name, source, "note")
  expectDefinition(at, "item, label", name, source, "item")
  expectDefinition(at, "text end", name, source, "text")
  expectHover(at, "load(1)", "store.load(id: integer)")
  expectHover(at, "twice", "microtask.Promise")
  expectHover(at, "note", "title: string")
  expectHover(at, "await twice", "Gives a promise's values")
end

local half = open(
  "half.alua",
  [[
local fs = require "microtask.fs"
local broken = "no end
local async function show()
  local stat = await fs.stat "a"
  if stat then print(await fs.) -- here
]]
)
expectHover(half, "stat then", "size")
expectCompletion(half, ") -- here", "readFile")

local plain = open("plain.lua", 'local text = await require("microtask.fs").readFile "a"')
expectHover(plain, "text", "function")

local edits = ask("textDocument/formatting", {
  textDocument = { uri = toUri(folder .. "/main1.alua") },
  options = { tabSize = 2, insertSpaces = true },
})
assert(not edits or not edits[1], "formatting would rewrite the syntax")
