local clients = require "spec.support.clients"
local fs = require "microtask.fs"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, each = microtask.await, microtask.each

local TYPE, LAST = "content-type: multipart/form-data; boundary=b", "--b--\r\n"

local function opening(name, filename)
  local file = filename and ('; filename="%s"\r\ncontent-type: a/b'):format(filename) or ""
  return ('--b\r\ncontent-disposition: form-data; name="%s"%s\r\n\r\n'):format(name, file)
end

local function field(name, bytes, filename)
  return opening(name, filename) .. bytes .. "\r\n"
end

local function post(body)
  return { "POST /", TYPE, body = body }
end

local function listNames(request)
  local names = {}
  for part in each(request:parts()) do
    names[#names + 1] = part.name
  end
  return table.concat(names, " ")
end

clients.describe("a multipart request", function(client)
  local ask, send, serve = client.ask, client.send, client.serve

  --- Gives the request of a call whose body has only begun, and the call.
  local function begin(start)
    local arrived, arrive = microtask.Promise.withResolvers()
    local server = serve(function(request)
      arrive(request)
      await(support.never())
    end)
    local call = send(server, { "POST /", TYPE, part = start })
    return await(arrived), call
  end

  local function nextPart(parts)
    return await(parts:next()).value
  end

  it("gives each part as it arrives", function()
    local request, call = begin(field("a", "1") .. opening("b", "x/y.txt") .. "early")
    local parts = request:parts()
    local text = nextPart(parts)
    assert.same({ "a", "text/plain" }, { text.name, text.type, text.filename })
    assert.equal("1", await(text.body:readAll()))
    local file = nextPart(parts)
    assert.same(
      { "b", "y.txt", "a/b", "a/b" },
      { file.name, file.filename, file.type, file.headers["content-type"] }
    )
    assert.equal("early", await(file.body:read()))
    call:finish("late\r\n" .. LAST)
    assert.equal("late", await(file.body:readAll()))
    assert.same({ { done = true }, { done = true } }, { await(parts:next()), await(parts:next()) })
  end)

  it("gives no part to a next that has lost a race, until the program returns", function()
    local request, call = begin "--b"
    local parts = request:parts()
    local abandoned = support.abandon(parts:next())
    call:finish((field("a", "1") .. field("b", "2") .. LAST):sub(4))
    await(microtask.sleep(20))
    assert.equal("1", await(nextPart(parts).body:readAll()))
    assert.equal("2", await(await(abandoned).value.body:readAll()))
  end)

  it("skips what is unread, and never lets that look whole", function()
    local large = ("x"):rep(300000)
    local request, call = begin(opening "a")
    call:finish(
      large .. "\r\n" .. field("b", large) .. field("c", large) .. field("d", "4") .. LAST
    )
    local parts = request:parts()
    local unread, begun = nextPart(parts), nextPart(parts)
    assert.equal("xx", await(begun.body:read(2)))
    nextPart(parts).body:close()
    assert.equal("4", await(nextPart(parts).body:readAll()))
    assert.equal("ClosedError", support.reasonOf(unread.body:read()).name)
    assert.equal("ClosedError", support.reasonOf(begun.body:read()).name)
    support.contains(support.reasonOf(begun.body:read()), "until the next one is asked for")
  end)

  it("leaves the last part readable when a loop ends early", function()
    local server = serve(function(request)
      for part in each(request:parts()) do
        if part.filename then
          return { body = part.body }
        end
      end
    end)
    local body = field("a", "1") .. field("b", "2", "f") .. field("c", "3") .. LAST
    assert.equal("2", ask(server, post(body)).body)
  end)

  it("loses nothing when a wait is cancelled", function()
    local request, call = begin(opening "a" .. "1")
    local parts = request:parts()
    local first = nextPart(parts)
    support.cancelAfter(helpers.roundTrip, function()
      await(first.body:read(2))
    end)
    assert.equal("1", await(first.body:read()))
    support.cancelAfter(function()
      support.raises("another call of 'next' is waiting", parts.next, parts)
    end, nextPart, parts)
    call:finish("\r\n" .. field("b", "2") .. LAST)
    helpers.roundTrip()
    assert.equal("2", await(nextPart(parts).body:readAll()))
  end)

  it("holds back a client whose part is not being read #large", function()
    local request, call = begin(opening "a")
    local part = nextPart(request:parts())
    local sent = call:finish(("x"):rep(32 << 20) .. "\r\n" .. LAST)
    local count = #await(part.body:read())
    helpers.letBytesFlow()
    assert.equal("pending", (sent:status()))
    assert.equal(32 << 20, count + #await(part.body:readAll()))
  end)

  it("can be read only once", function()
    local request = begin(opening "a")
    local parts <close> = request:parts()
    assert.equal("ClosedError", support.reasonOf(request:parts():next()).name)
    assert.equal("ClosedError", support.reasonOf(request:form()).name)
    support.contains(support.reasonOf(request:form()), "can be read only once")
    assert.equal("a", nextPart(parts).name)
    support.raises("unknown option 'maxParts'", request.parts, request, { maxParts = 1 })
  end)

  it("rejects the part and the loop if it is cut short", function()
    local request, call = begin(opening "a" .. "half")
    local parts = request:parts()
    local part = nextPart(parts)
    call:finish ""
    helpers.failsWith("EPROTO", "ends before its last boundary", part.body:readAll())
    helpers.failsWith("EPROTO", "ends before its last boundary", parts:next())
  end)

  it("cancels its handler if the client leaves in the middle", function()
    local heard <close> = support.heard "suppressedError"
    local reading, read = microtask.Promise.withResolvers()
    local server = serve(function(request)
      local all = nextPart(request:parts()).body:readAll()
      read { all }
      await(all)
    end)
    local call = send(server, { "POST /", TYPE, part = opening "a" .. "half" })
    local all = await(reading)[1]
    call:leave()
    assert.equal("AbortError", support.reasonOf(all).name)
    helpers.roundTrip()
    assert.equal(0, #heard)
  end)

  it("gets a 400, a 413 or a 415 for a fault that its handler lets pass #heavy", function()
    local heard <close> = support.heard "suppressedError"
    local directory <close> = support.directory()
    local function save(request)
      for part in each(request:parts()) do
        await(fs.writeFile(directory.path .. "/file", part.body))
      end
    end
    local function readForm(request)
      await(request:form())
    end
    for _, handler in ipairs { listNames, save, readForm } do
      local server = serve(handler)
      assert.equal(400, ask(server, post(opening "a" .. "half")).status)
      assert.equal(400, ask(server, post("--b\r\nno colon\r\n\r\n\r\n" .. LAST)).status)
      assert.equal(400, ask(server, { "POST /", "content-type: multipart/form-data" }).status)
      assert.equal(413, ask(server, post(field(("a"):rep(20000), "") .. LAST)).status)
    end
    local many = post(field("a", ""):rep(1001) .. LAST)
    assert.equal(413, ask(serve(listNames), many).status)
    assert.equal(413, ask(serve(readForm), many).status)
    assert.equal(415, ask(serve(listNames), { "POST /", body = "a=1" }).status)
    assert.equal(0, #heard)
  end)

  it("gets a 413 for passing the maxBytes of any read of its body, or of a part", function()
    local heard <close> = support.heard "suppressedError"
    local server = serve(function(request)
      local source = request.path == "/part" and nextPart(request:parts()) or request
      return await(source.body[request.query.call](source.body, { maxBytes = 2 }))
    end)
    for _, path in ipairs { "/part", "/body" } do
      for _, call in ipairs { "readAll", "readLine" } do
        local line = ("POST %s?call=%s"):format(path, call)
        assert.equal(413, ask(server, { line, TYPE, body = field("a", "long") .. LAST }).status)
      end
    end
    assert.equal(0, #heard)
  end)

  it("is a form with files, and every value of each name", function()
    local request, call =
      begin(field("a", "1") .. field("f", "\0\r\n", "C:\\x\\y") .. field("a", ""))
    call:finish(field("f", "", "") .. LAST)
    local file = { filename = "y", type = "a/b", bytes = "\0\r\n" }
    local leftEmpty = { filename = "", type = "a/b", bytes = "" }
    assert.same(
      { { a = "1", f = file }, { a = { "1", "" }, f = { file, leftEmpty } } },
      { await(request:form()) }
    )
  end)

  it("is a form only within maxBytes", function()
    local body = field("a", "1") .. LAST
    local server = serve(function(request)
      return await(request:form { maxBytes = #body }).a
    end)
    assert.equal("1", ask(server, post(body)).body)
    assert.equal(413, ask(server, post(body .. " ")).status)
  end)
end)
