local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local uv = require "luv"

local await, timeout = microtask.await, microtask.timeout
local raises, reasonOf = support.raises, support.reasonOf

helpers.forbidLeaks()

local function closing(...)
  local descriptors = { ... }
  return support.defer(function()
    for _, descriptor in ipairs(descriptors) do
      uv.fs_close(descriptor)
    end
  end)
end

describe("waiting for a descriptor", function()
  it("goes both ways at once, and changes no flag", function()
    local near, far = table.unpack(uv.socketpair())
    local _ <close> = closing(near, far)
    local flags = support.readFile("/proc/self/fdinfo/" .. near)
    local readable = net.waitReadable(near)
    await(net.waitWritable(near))
    assert.equal("pending", readable:status())
    raises("another call is waiting", net.waitReadable, near)
    uv.fs_write(far, "x")
    await(readable)
    await(net.waitReadable(near))
    assert.equal(flags, support.readFile("/proc/self/fdinfo/" .. near))
  end)

  it("can be cancelled, and ends when the other side closes", function()
    local pipe = uv.pipe()
    local _ <close> = closing(pipe.read)
    assert.equal("TimeoutError", reasonOf(timeout(2, net.waitReadable, pipe.read)).name)
    local readable = net.waitReadable(pipe.read)
    uv.fs_close(pipe.write)
    await(readable)
  end)

  it("finds a regular file ready, and refuses what is no descriptor", function()
    local file = uv.fs_open("README.md", "r", 0)
    local _ <close> = closing(file)
    await(net.waitReadable(file))
    helpers.failsWith("EBADF", "descriptor 99999", net.waitWritable(99999))
    raises("whole number from 0", net.waitReadable, -1)
    raises("too large", net.waitReadable, 1 << 32)
  end)
end)
