-- The syntax of multipart bodies, apart from any connection.
local Parser = require "microtask.http.multipart.parser"

local random = math.random

local FORM = "multipart/form-data; boundary=b"

--- Gives the parts with their `bytes`, or else the status of the failure.
local function parseChunks(chunks, contentType)
  local parser, parts, fed = Parser.new(contentType or FORM), {}, 0
  while true do
    local event, value, status = parser:pull()
    if not event then
      fed = fed + 1
      parser:feed(chunks[fed])
    elseif event == "part" then
      parts[#parts + 1], value.bytes = value, ""
    elseif event == "bytes" then
      assert(value ~= "")
      parts[#parts].bytes = parts[#parts].bytes .. value
    elseif event ~= "partEnd" then
      return status or parts
    end
  end
end

local function cut(text, nextSize)
  local chunks, first = {}, 1
  while first <= #text do
    local size = nextSize()
    chunks[#chunks + 1], first = text:sub(first, first + size - 1), first + size
  end
  return chunks
end

local function parse(text, contentType)
  return parseChunks({ text }, contentType)
end

--- The same, but it also tries each way to cut the text in two, and single bytes.
local function parseEveryWay(text, contentType)
  local whole = parse(text, contentType)
  for size = 1, #text - 1 do
    assert.same(whole, parseChunks({ text:sub(1, size), text:sub(size + 1) }, contentType))
  end
  local bytes = cut(text, function()
    return 1
  end)
  assert.same(whole, parseChunks(bytes, contentType))
  return whole
end

local function contentsOf(parts)
  local contents = {}
  for index, part in ipairs(parts) do
    contents[index] = part.bytes
  end
  return contents
end

local HEAD = "\r\ncontent-disposition: form-data; name=a\r\n\r\n"

local function withHead(head)
  return parse("--b\r\n" .. head .. "\r\n\r\nx\r\n--b--")
end

local function withParameters(parameters)
  return withHead("Content-Disposition: Form-Data; " .. parameters)[1]
end

describe("a multipart body", function()
  it("may have a preamble, padding and an epilogue, and be cut anywhere", function()
    local text = "hello --b\r\n--b \t"
      .. HEAD
      .. "1\r\n--b "
      .. HEAD
      .. "\r\n--b-- \r\nbye\r\n--b\r\n"
    assert.same({ "1", "" }, contentsOf(parseEveryWay(text)))
    assert.same({}, parseEveryWay "--b--")
    assert.same({ "" }, contentsOf(parseEveryWay("--b" .. HEAD .. "--b--\n")))
  end)

  it("keeps whatever only looks like a boundary", function()
    local content = "\r\r\n-\r\n--\r\n--bb\r\n--b x\r\n--b-\r\n--b--x\r\n--b\rx\n--b\r\n--B\r\n\r"
    assert.same({ content }, contentsOf(parseEveryWay("--b" .. HEAD .. content .. "\r\n--b--")))
  end)

  it("may have a boundary that is quoted, or has the signs of a pattern", function()
    local contentType = 'Multipart/Form-Data ;charset=utf-8; BOUNDARY = "(a; b)=.%?" ;'
    local text = "--(a; b)=.%?" .. HEAD .. "1\r\n--(a; b)=.%?--"
    assert.same({ "1" }, contentsOf(parseEveryWay(text, contentType)))
  end)

  it("is refused with no good boundary", function()
    for _, parameters in ipairs { "", ";boundary=", ';boundary="b', ";boundary=b;boundary=c" } do
      assert.equal(400, parse("--b--", "multipart/form-data" .. parameters))
    end
    local long = ("b"):rep(201)
    assert.equal(400, parse("--" .. long .. "--", "multipart/form-data; boundary=" .. long))
  end)

  it("is refused wherever it is cut short", function()
    local text = "--b" .. HEAD .. "1\r\n--b" .. HEAD .. "2\r\n--b--"
    for size = 0, #text - 1 do
      assert.equal(400, parse(text:sub(1, size)))
    end
  end)

  it("is refused with a malformed head", function()
    local named = "content-disposition: form-data; name=a"
    for _, head in ipairs {
      "content-type: text/plain",
      "content-disposition: form-data",
      "content-disposition: attachment; name=a",
      'content-disposition: form-data; name="a',
      'content-disposition: form-data; name="a"b',
      named .. "; name=b",
      named .. "\r\n" .. named,
      named .. "\r\nno colon",
      named .. "\r\nno word: x",
      named .. "\r\na: 1\nb: 2",
      named .. "\r\na: \0",
    } do
      assert.equal(400, withHead(head), head)
    end
  end)

  it("needs no names unless it is a form", function()
    assert.same(
      { { type = "text/plain", headers = {}, bytes = "1" } },
      parseEveryWay("--b\r\n\r\n1\r\n--b--", "multipart/mixed; boundary=b")
    )
  end)

  it("has at most 1,000 parts, 16 KiB in a head, and 1 KiB of padding", function()
    local part = "--b" .. HEAD .. "\r\n"
    assert.equal(1000, #parse(part:rep(1000) .. "--b--"))
    assert.equal(413, parse(part:rep(1001) .. "--b--"))
    local name = ("a"):rep(16 * 1024 - #"\r\nContent-Disposition: Form-Data; name=")
    assert.equal(name, withParameters("name=" .. name).name)
    assert.equal(413, withHead("Content-Disposition: Form-Data; name=a" .. name))
    assert.equal(413, parse("--b\r\n" .. name:rep(2)))
    assert.equal(400, parse("--b" .. (" "):rep(1025) .. HEAD .. "\r\n--b--"))
  end)

  it("gives a part's headers by lower-case name, unfolded", function()
    local part = withHead('Content-Disposition: form-data;\r\n name="a"\r\nContent-Type: a/b ')[1]
    assert.same({
      name = "a",
      type = "a/b",
      headers = { ["content-disposition"] = 'form-data; name="a"', ["content-type"] = "a/b" },
      bytes = "x",
    }, part)
  end)

  it("reads names as browsers escape them, and as other clients do", function()
    for given, name in pairs {
      ['""'] = "",
      ["a b "] = "a b",
      ['"a; filename=b"'] = "a; filename=b",
      ['"%22%0D%0A%41é"'] = '"\r\n%41é',
      [ [["a\\b\"]] ] = [[a\\b\]],
      [ [["a\"b\\"]] ] = [[a"b\]],
    } do
      local part = withParameters("name=" .. given)
      assert.same({ name }, { part.name, part.filename })
    end
  end)

  it("gives a file's name with no folder", function()
    for given, filename in pairs {
      ['=""'] = "",
      ['="../../etc/passwd"'] = "passwd",
      [ [[="C:\Users\me\new.txt"]] ] = "new.txt",
      ['=".."'] = "",
      ['="a/."'] = "",
      ['="..a"'] = "..a",
      ['="a%22b%2Fc"'] = 'a"b%2Fc',
      ["*=UTF-8'en'%C3%A9.txt; filename=e.txt"] = "é.txt",
      ["*=iso-8859-1''%E9"] = "é",
      ["*=utf-8''a%2F.%00."] = "",
      ["*=utf-8''a%0D%0A%1B%7Fb"] = "ab",
      ['=".%0D."'] = "",
      ["*=koi8-r''%E9; filename=e"] = "e",
    } do
      assert.equal(filename, withParameters("name=a; filename" .. given).filename, given)
    end
  end)
end)

describe("a random multipart body", function()
  local PIECES = { "\r", "\n", "\r\n", "-", "--", "b", "\r\n--b", " ", "x", "\0", '"', ";", "\\" }

  local function newNoise(most)
    local pieces = {}
    for index = 1, random(0, most) do
      pieces[index] = PIECES[random(#PIECES)]
    end
    return table.concat(pieces)
  end

  local function holdsDelimiter(content)
    local text = "\r\n" .. content .. "\r\n"
    return text:find "\r\n%-%-b *\r\n" or text:find "\r\n%-%-b%-%- *[\r\n]"
  end

  local function newContent()
    local content = newNoise(12)
    return holdsDelimiter(content) and newContent() or content
  end

  local function newBody()
    local text, contents = random(2) == 1 and newContent() .. "\r\n" or "", {}
    for index = 1, random(0, 3) do
      contents[index] = newContent()
      text = text .. "--b" .. (" "):rep(random(0, 2)) .. HEAD .. contents[index] .. "\r\n"
    end
    return text .. "--b--" .. (random(2) == 1 and "\r\n" .. newNoise(5) or ""), contents
  end

  it("gives what was put in, however it is cut", function()
    for seed = 1, 40 do
      math.randomseed(seed)
      local text, contents = newBody()
      assert.same(contents, contentsOf(parseEveryWay(text)), "seed " .. seed)
    end
  end)

  -- MULTIPART_SEEDS makes a longer fuzzing of this.
  it("that is damaged never raises, and means the same however it is cut", function()
    for seed = 1, tonumber(os.getenv "MULTIPART_SEEDS") or 2000 do
      math.randomseed(seed)
      local text = newBody()
      for _ = 1, random(3) do
        local at = random(0, #text)
        text = text:sub(1, at) .. newNoise(3) .. text:sub(at + random(4))
      end
      local chunks = cut(text, function()
        return random(1 << random(0, 5))
      end)
      assert.same(parse(text), parseChunks(chunks), "seed " .. seed)
    end
  end)
end)
