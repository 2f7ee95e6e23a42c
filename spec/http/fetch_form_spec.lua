local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local CLOSE = { connection = "close" }

describe("fetch's form", function()
  web.forbidLeaks()

  local function post(url, form, headers)
    return fetch(url, { method = "POST", form = form, headers = headers })
  end

  --- Gives the headers that a server has had, and then all that `read` makes of the request.
  local function received(read, form, headers, path)
    local results
    local server = web.serve(function(request)
      if request.path ~= "/" then
        local status = tonumber(request.path:sub(2))
        return { status = status, headers = { location = "/", connection = "close" } }
      end
      results = { request.headers, await(request[read](request)) }
      return { headers = CLOSE }
    end)
    assert.equal(200, await(post(web.url(server, path), form, headers)).status)
    return table.unpack(results)
  end

  it("is URL-encoded if it has no file", function()
    local headers, text = received("text", { b = { "1 +", 2.0, 0.5 }, ["a&="] = "é", none = {} })
    assert.equal("application/x-www-form-urlencoded", headers["content-type"])
    assert.equal("a%26%3D=%C3%A9&b=1+%2B&b=2&b=0.5", text)
  end)

  it("is multipart if it has one, with the files last and a new boundary each time", function()
    local form = { a = { bytes = "1" }, b = "2" }
    local headers, text = received("text", form)
    local boundary = headers["content-type"]:match "^multipart/form%-data; boundary=(.+)"
    assert.equal(
      '--B\r\nContent-Disposition: form-data; name="b"\r\n\r\n2\r\n'
        .. '--B\r\nContent-Disposition: form-data; name="a"; filename="blob"\r\n'
        .. "Content-Type: application/octet-stream\r\n\r\n1\r\n--B--\r\n",
      (text:gsub(boundary:gsub("%p", "%%%0"), "B"))
    )
    assert.equal(tostring(#text), headers["content-length"])
    math.randomseed(1)
    local first = received("text", form)["content-type"]
    math.randomseed(1)
    assert.not_equal(first, received("text", form)["content-type"])
  end)

  it("is multipart if the content-type asks for that", function()
    local headers, fields = received(
      "form",
      { a = "1" },
      { ["Content-Type"] = "multipart/form-data" }
    )
    assert.matches("^multipart/form%-data; boundary=", headers["content-type"])
    assert.same({ a = "1" }, fields)
  end)

  it("takes what a request's form gives, and keeps each name as text", function()
    local odd = 'é"; filename="x\r\nA: b\r\n\r\n'
    local file = { filename = odd, type = "a/b; c=d", bytes = "\r\n--\0" }
    local form = { [odd .. "\\"] = { file, "text", file }, [""] = { "" } }
    local _, _, allValues = received("form", form)
    file.filename = odd:gsub("%c", "")
    assert.same(form, allValues)
    assert.same(form, (select(3, received("form", allValues))))
  end)

  it("takes a part of a request, as the file or the field that it was", function()
    for _, value in ipairs { { filename = "f", type = "a/b", bytes = "1" }, "text" } do
      local passedOn
      local relay = web.serve(function(request)
        for part in microtask.each(request:parts()) do
          passedOn = select(2, received("form", { [part.name] = part }))
        end
        return { headers = CLOSE }
      end)
      await(post(web.url(relay), { a = value }, { ["content-type"] = "multipart/form-data" }))
      assert.same({ a = value }, passedOn)
    end
  end)

  it("streams a file's body from a stream, a generator or a channel", function()
    local directory <close> = support.directory()
    local stream = await(fs.open(directory.write("a", ("x"):rep(200000))))
    local channel = microtask.Channel.new(1)
    channel:trySend "3"
    channel:close()
    local sources = { a = stream, b = web.generate("1", "", "2"), c = channel, d = "4" }
    local form = {}
    for name, source in pairs(sources) do
      form[name] = { filename = name, body = source }
    end
    local _, fields = received("form", form)
    assert.same(
      { ("x"):rep(200000), "12", "3", "4" },
      { fields.a.bytes, fields.b.bytes, fields.c.bytes, fields.d.bytes }
    )
    assert.equal("ClosedError", support.reasonOf(stream:read()).name)
  end)

  it("is sent again after a 307 or a 308, and not after a 303", function()
    local form = { a = { filename = "f", type = "a/b", bytes = "1" } }
    assert.same(form, (select(2, received("form", form, nil, "/307"))))
    assert.same({ a = "1" }, (select(2, received("form", { a = "1" }, nil, "/308"))))
    local headers, text = received("text", form, nil, "/303")
    assert.same({ "" }, { text, headers["content-type"] })
  end)

  describe("closes the stream that it is sending, and those behind it,", function()
    local function closesAll(finish)
      local quiet, _, _ <close> = helpers.pair()
      local later = await(fs.open "README.md")
      finish { a = { body = quiet }, b = { body = later } }
      helpers.eventually(function()
        return quiet.closing and later.closing
      end)
      await(later:close())
    end

    local function answering(response)
      return web.url(web.serve(function()
        return response
      end))
    end

    it("if the URL is bad", function()
      closesAll(function(form)
        helpers.failsWith("EINVAL", "not a URL", post("http://", form))
      end)
    end)

    it("if it is cancelled, even before it begins", function()
      local handler, begun = web.newStuckHandler()
      local url = web.url(web.serve(handler))
      closesAll(function(form)
        support.cancelAfter(function()
          await(begun)
        end, function()
          await(post(url, form))
        end)
      end)
      closesAll(function(form)
        local scope = microtask.CancelScope.new()
        local call = scope:spawn(function()
          scope:cancel()
          await(post(url, form))
        end)
        assert.equal("AbortError", support.reasonOf(call).name)
      end)
    end)

    it("if the server refuses it early", function()
      closesAll(function(form)
        assert.equal(403, await(post(answering { status = 403, headers = CLOSE }, form)).status)
      end)
    end)

    it("if a redirect needs them again", function()
      closesAll(function(form)
        local url = answering { status = 307, headers = { location = "/", connection = "close" } }
        helpers.failsWith("ESPIPE", "cannot resend", post(url, form))
      end)
    end)

    it("if an earlier source fails", function()
      closesAll(function(form)
        form[""] = { body = web.generate("x", web.failLate) }
        local url = web.url(web.serve((web.newStuckHandler())))
        support.contains(tostring(support.reasonOf(post(url, form))), "late")
      end)
    end)
  end)

  it("raises for whatever it cannot send", function()
    local url = "http://127.0.0.1:1/"
    for problem, form in pairs {
      ["'form' must be a table"] = "a=1",
      ["a name that is a number"] = { "a" },
      ['field "a": text, a finite number'] = { a = true },
      ['field "b": text, a finite number'] = { b = 0 / 0 },
      ['field "c": text, a finite number'] = { c = { { "nested" } } },
      ["a stream goes in the 'body' of a file"] = { a = microtask.Channel.new() },
      ["either 'bytes' or 'body'"] = { a = { filename = "f" } },
      ["unknown option 'path' of a file"] = { a = { path = "f" } },
      ["'type' must be text with no control byte"] = { a = { bytes = "", type = "a\r\nb: c" } },
    } do
      support.raises(problem, post, url, form)
    end
    support.raises("either 'form' or 'body'", fetch, url, { method = "PUT", form = {}, body = "" })
    support.raises("either 'form' or 'json'", fetch, url, { method = "PUT", form = {}, json = {} })
    support.raises("a GET has no body", fetch, url, { form = {} })
  end)
end)
