-- Writing a whole file, such that it has its old contents or the new, whatever stops the write.
--
-- The new contents go into a draft, which is given all else that the old file has, and is then
-- renamed over it. What a rename would change in some other way is written in place, and that is
-- shielded from cancellation. Each function awaits, but for the three calls at the end.

local Draft = require "microtask.io.backend.draft"
local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local opened = require "microtask.io.backend.opened"
local streams = require "microtask.io.stream"
local takeTurn = require "microtask.io.fs.turns"

local await, shield, unless = microtask.await, microtask.shield, files.unless

local PRIVATE, PERMISSION_BITS = tonumber("600", 8), tonumber("777", 8)

--- With these the system refuses a draft, though the file itself may be written. A lack of room or
--- of descriptors is not among them, since a write in place would then risk the old contents.
local REFUSALS = {}
for code in
  ("EACCES EBUSY EINVAL ENAMETOOLONG ENOENT ENOSYS ENOTSUP EPERM EROFS EXDEV"):gmatch "%u+"
do
  REFUSALS[code] = true
end

---@class microtask.WriteOptions
---@field mode integer? of a file that is created
---@field sync boolean?

---@class (private) microtask.Writing: microtask.WriteOptions
---@field path string
---@field contents string|microtask.Stream
---@field turn microtask.Turn? gathers the contents of the calls that wait behind this one
---@field copiesMode boolean? an old file gets `mode` too

local writing = { MAX_FILE_BYTES = 2 * 1024 * 1024 * 1024 }

---@param transport microtask.Transport
---@return microtask.Stream
local function newStream(transport)
  return streams.new(transport, lowlevel.callSite())
end

---@param file microtask.Stream
---@param contents string|microtask.Stream
---@return integer size
local function fill(file, contents)
  if type(contents) ~= "string" then
    return await(contents:pipeTo(file))
  end
  await(file:write(contents))
  return #contents
end

--- A pipe or a terminal has nothing to sync.
---@param file microtask.Stream
local function sync(file)
  unless({ EINVAL = true }, await, file:sync())
end

---@param path string
local function syncFolder(path)
  local target = files.followLinks(path)
  if target then
    local folder <close> = newStream(files.open(files.folderOf(target), "r"))
    sync(folder)
  end
end

-- In place

--- Only its owner may change a file's permissions, and others may still write to it.
---@param job microtask.Writing
---@param file microtask.File
local function copyMode(job, file)
  if job.copiesMode then
    unless(REFUSALS, opened.chmod, file, job.mode)
  end
end

--- The room is taken first, and the old end is cut off last, so a full disk changes nothing.
---@param job microtask.Writing
---@param file microtask.Stream
local function overwrite(job, file)
  local contents, transport = job.contents, file.transport --[[@as microtask.File]]
  local oldSize = assert(opened.statRegular(transport)).size
  local expected = type(contents) == "string" and #contents
    or assert(opened.statRegular(contents.transport)).size
  opened.reserve(transport, expected, oldSize)
  copyMode(job, transport)
  local size = fill(file, contents)
  if size < math.max(oldSize, expected) then
    opened.truncate(transport, size)
  end
end

--- A source that is no regular file may never end, so it is read while that can be cancelled.
---@param job microtask.Writing
---@param file microtask.Stream
local function writeInPlace(job, file)
  local stat, contents = opened.statRegular(file.transport), job.contents
  if not stat then
    fill(file, contents)
    return job.sync and sync(file)
  elseif type(contents) ~= "string" and not opened.statRegular(contents.transport) then
    job.contents = await(contents:readAll { maxBytes = writing.MAX_FILE_BYTES })
  end
  -- Its other names have lines of their own. No path has a NUL.
  local key = ("\0%d:%d"):format(stat.dev, stat.ino)
  await(takeTurn(job.path, function()
    await(shield(function()
      overwrite(job, file)
      return job.sync and sync(file)
    end))
  end, { key = key }))
end

-- By a draft

--- It has its final mode before its first byte, and is never more open than that.
---@param job microtask.Writing
---@param draft microtask.Draft
---@param old microtask.Stream?
---@return microtask.Stream file, integer? mode
local function beginDraft(job, draft, old)
  local oldMode = old and assert(opened.statRegular(old.transport)).mode & files.MODE_BITS
  local mode = job.copiesMode and job.mode or oldMode or job.mode
  local file = newStream(draft:open(job.path, old and PRIVATE or mode or files.FILE_PERMISSIONS))
  local ok, reason = pcall(function()
    if old then
      opened.copyAttributes(old.transport --[[@as microtask.File]], draft.transport)
    end
    return mode and opened.chmod(draft.transport, mode)
  end)
  if not ok then
    file:close()
    error(reason, 0)
  end
  return file, mode
end

--- A mount point is known only by its refusing the rename.
---@param job microtask.Writing
---@param draft microtask.Draft
local function putInPlace(job, draft)
  unless(REFUSALS, draft.takePlace, draft)
  if draft.path then
    local source <close> = newStream(files.open(draft.path, "r"))
    local file <close> = newStream(files.openToOverwrite(job.path, job.mode))
    job.contents = source
    writeInPlace(job, file)
  end
end

---@param job microtask.Writing
---@param target string
---@param old microtask.Stream?
---@return boolean isDone false if no draft can stand for the file
local function writeByDraft(job, target, old)
  local draft <close> = Draft.new(target)
  local file <close>, mode = unless(REFUSALS, beginDraft, job, draft, old)
  if not file then
    return false
  elseif old then
    -- Whoever lets go of it last frees its blocks, and that should be the thread that renames.
    old:close()
  end
  fill(file, job.turn and table.remove(job.turn:gather()) or job.contents)
  if mode and mode > PERMISSION_BITS then
    -- A write clears the set-ID bits.
    opened.chmod(draft.transport, mode)
  end
  if job.sync then
    sync(file)
  end
  draft:link(not old)
  await(shield(await, file:close()))
  putInPlace(job, draft)
  return true
end

--- Opening the old file has the system judge whether we may write it, and follow its links.
---@param job microtask.Writing
---@param found microtask.Stat?
local function replace(job, found)
  local transport = found and files.openOld(job.path, found)
  local old <close> = transport and newStream(transport)
  local stat = transport and opened.statRegular(transport)
  local target = (not old or stat and stat.nlink <= 1) and files.followLinks(job.path)
  if not (target and writeByDraft(job, target, old)) then
    local file <close> = old or newStream(files.openToOverwrite(job.path, job.mode))
    writeInPlace(job, file)
  end
  if job.sync and (stat or not old) then
    await(shield(syncFolder, job.path))
  end
end

-- The calls

---@param verb string
---@param options microtask.WriteOptions
---@return string
local function kindOf(verb, options)
  return ("%s %s %s"):format(verb, options.mode, options.sync)
end

--- A FIFO or a device may keep a call waiting for ever.
---@param turn microtask.Turn
---@param ... microtask.Stat? of the files that it uses
local function noteTypes(turn, ...)
  for _, stat in pairs { ... } do
    if stat.type ~= "file" then
      return turn:stopAtExit()
    end
  end
end

---@param path string
---@param data string
---@param options microtask.WriteOptions
---@return microtask.Promise
function writing.write(path, data, options)
  return takeTurn(path, function(turn)
    local found, mode = files.find("open " .. path, path), options.mode
    noteTypes(turn, found)
    replace({ path = path, contents = data, turn = turn, mode = mode, sync = options.sync }, found)
  end, { kind = kindOf("write", options), data = data })
end

--- libuv's own copy cannot be cancelled, and removes the target when it fails.
---@param from string
---@param to string
---@return microtask.Promise
function writing.copy(from, to)
  local what = ("copy %s to %s"):format(from, to)
  return takeTurn(to, function(turn)
    local original, identity = files.stat(what, from, true)
    if original.type == "directory" then
      error(errors.new(what, "EISDIR"))
    end
    local found, targetIdentity = files.find("open " .. to, to)
    if targetIdentity ~= identity then
      noteTypes(turn, original, found)
      local source <close> = newStream(files.open(from, "r"))
      local mode = original.mode & PERMISSION_BITS
      replace({ path = to, contents = source, mode = mode, copiesMode = true }, found)
    end
  end, {})
end

--- Bytes that have been appended stay if the sync then fails, so with `sync` none are gathered.
---@param path string
---@param data string
---@param options microtask.WriteOptions
---@return microtask.Promise
function writing.append(path, data, options)
  return takeTurn(path, function(turn)
    local function onWait()
      turn:stopAtExit()
    end
    local file <close> = newStream(files.open(path, "a", options.mode, { onWait = onWait }))
    if not opened.statRegular(file.transport) then
      turn:stopAtExit()
      await(file:write(data))
      return
    end
    await(
      shield(opened.append, file.transport, options.sync and data or table.concat(turn:gather()))
    )
    if options.sync then
      await(shield(sync, file))
      await(shield(syncFolder, path))
    end
  end, { kind = kindOf("append", options), data = data })
end

return writing
