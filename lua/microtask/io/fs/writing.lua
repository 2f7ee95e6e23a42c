-- Writing a whole file, such that it has its old contents or the new, whatever stops the write.
--
-- The new contents go into a draft, which is given all else that the old file has, and is then
-- renamed over it. What a rename would change in some other way is written in place, and that is
-- shielded from cancellation. Each function awaits, but for the three calls at the end.

local Draft = require "microtask.io.backend.draft"
local Held = require "microtask.io.backend.held"
local bodies = require "microtask.io.message.bodies"
local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local opened = require "microtask.io.backend.opened"
local streams = require "microtask.io.stream"
local takeTurn = require "microtask.io.fs.turns"

local await, shield, unless = microtask.await, microtask.shield, files.unless

local PRIVATE, PERMISSION_BITS = tonumber("600", 8), tonumber("777", 8)
local NOTHING_TO_SYNC = { EINVAL = true }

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
---@field sourcePath string? of the file that a stream of contents reads
---@field size integer? of the contents, unless they come from a source that may never end
---@field turn microtask.Turn? gathers the contents of the calls that wait behind this one
---@field copiesMode boolean? an old file gets `mode` too

local writing = { MAX_FILE_BYTES = 2 * 1024 * 1024 * 1024 }

--- Makes a file the contents of the job.
---@param job microtask.Writing
---@param path string
---@return microtask.Stream source which the caller must close
local function openSource(job, path)
  local file <close> = Held.new(path)
  files.open(file, files.MODES.r.flags)
  job.size = opened.sizeOf(file)
  local source = streams.new(files.toTransport(file, "r"), lowlevel.callSite())
  job.contents, job.sourcePath = source, path
  return source
end

---@param file microtask.Held
---@param contents string|microtask.Stream
---@return integer size
local function fill(file, contents)
  if type(contents) == "string" then
    opened.write(file, contents)
    return #contents
  end
  local size = 0
  for chunk in bodies.chunksOf(contents) do
    size = size + fill(file, chunk)
  end
  return size
end

---@param file microtask.Held
local function sync(file)
  unless(NOTHING_TO_SYNC, opened.sync, file)
end

---@param path string
local function syncFolder(path)
  local target = files.followLinks(path)
  if target then
    local folder <close> = Held.new(files.folderOf(target))
    files.open(folder, files.MODES.r.flags)
    sync(folder)
  end
end

--- For a pipe, a terminal or a device.
---@param file microtask.Held
---@param contents string|microtask.Stream
---@param mustSync boolean?
local function writeAsStream(file, contents, mustSync)
  local stream <close> = streams.new(files.toTransport(file, "w"), lowlevel.callSite())
  if type(contents) == "string" then
    await(stream:write(contents))
  else
    await(contents:pipeTo(stream))
  end
  if mustSync then
    unless(NOTHING_TO_SYNC, await, stream:sync())
  end
end

-- In place

---@param job microtask.Writing
---@param file microtask.Held
---@param oldSize integer
local function fillAndTrim(job, file, oldSize)
  local size = fill(file, job.contents)
  if size < math.max(oldSize, job.size) then
    opened.truncate(file, size)
  end
end

--- The room is taken first, and the old end is cut off last, so a full disk changes nothing.
---@param job microtask.Writing
---@param file microtask.Held
local function overwrite(job, file)
  local oldSize = assert(opened.sizeOf(file))
  opened.reserve(file, job.size, oldSize)
  if job.copiesMode then
    -- Only its owner may change a file's permissions, and others may still write to it.
    unless(REFUSALS, opened.chmod, file, job.mode)
  end
  -- The state may end half way, and nothing but the file's release would then run.
  function file.beforeRelease(descriptor)
    opened.rewriteNow(descriptor, job.contents, job.sourcePath)
  end
  local ok, failure = pcall(fillAndTrim, job, file, oldSize)
  file.beforeRelease = nil
  if not ok then
    error(failure, 0)
  end
  if job.sync then
    sync(file)
  end
end

--- A source that is no regular file may never end, so it is read while that can be cancelled.
---@param job microtask.Writing
---@param file microtask.Held which this opens, if it is not open
local function writeInPlace(job, file)
  if not file.value then
    files.open(file, files.OVERWRITE, job.mode)
  end
  local stat, source = opened.statRegular(file), job.contents --[[@as microtask.Stream]]
  if not stat then
    return writeAsStream(file, job.contents, job.sync)
  elseif not job.size then
    job.contents = await(source:readAll { maxBytes = writing.MAX_FILE_BYTES })
    job.size = #job.contents
  end
  -- Its other names have lines of their own. No path has a NUL.
  local key = ("\0%d:%d"):format(stat.dev, stat.ino)
  await(takeTurn(job.path, function()
    await(shield(overwrite, job, file))
  end, { key = key }))
end

-- By a draft

--- It has its final mode before its first byte, and is never more open than that.
---@param draft microtask.Draft
---@param old microtask.Held
---@param mode integer?
---@return true
local function beginDraft(draft, old, mode)
  draft:open(old.value and PRIVATE or mode or files.FILE_PERMISSIONS)
  if old.value then
    opened.copyAttributes(old, draft.file)
  end
  if mode then
    opened.chmod(draft.file, mode)
  end
  return true
end

--- A mount point is known only by its refusing the rename.
---@param job microtask.Writing
---@param draft microtask.Draft
local function putInPlace(job, draft)
  unless(REFUSALS, draft.takePlace, draft)
  if draft.path then
    local _ <close> = openSource(job, draft.path)
    local file <close> = Held.new(job.path)
    writeInPlace(job, file)
  end
end

---@param job microtask.Writing
---@param target string
---@param old microtask.Held
---@param oldMode integer? nil if there is no old file
---@return boolean isDone false if no draft can stand for the file
local function writeByDraft(job, target, old, oldMode)
  local draft <close> = Draft.new(target, job.path)
  local mode = job.copiesMode and job.mode or oldMode or job.mode
  if not unless(REFUSALS, beginDraft, draft, old, mode) then
    return false
  end
  -- Whoever lets go of it last frees its blocks, and that should be the thread that renames.
  lowlevel.close(old)
  fill(draft.file, job.turn and table.remove(job.turn:gather()) or job.contents)
  if mode and mode > PERMISSION_BITS then
    -- A write clears the set-ID bits.
    opened.chmod(draft.file, mode)
  end
  if job.sync then
    sync(draft.file)
  end
  lowlevel.checkpoint()
  draft:link(not oldMode)
  lowlevel.close(draft.file)
  putInPlace(job, draft)
  return true
end

--- Opening the old file has the system judge whether we may write it, and follow its links.
---@param job microtask.Writing
---@param found table? the stat of the old file
local function replace(job, found)
  local old <close> = Held.new(job.path)
  if found then
    files.openOld(old, found)
  end
  local isNew = not old.value
  local stat = old.value and opened.statRegular(old)
  local target = (isNew or stat and stat.nlink <= 1) and files.followLinks(job.path)
  if not (target and writeByDraft(job, target, old, stat and stat.mode & files.MODE_BITS)) then
    writeInPlace(job, old)
  end
  if job.sync and (isNew or stat) then
    await(shield(syncFolder, job.path))
  end
end

-- The calls

---@param verb string
---@param options microtask.WriteOptions
---@return string
local function kindOf(verb, options)
  return verb .. (options.mode or "") .. (options.sync and " sync" or "")
end

--- A FIFO or a device may keep a call waiting for ever.
---@param turn microtask.Turn
---@param ... table? the stats of the files that it uses
local function noteTypes(turn, ...)
  for _, stat in pairs { ... } do
    if stat.type ~= "file" then
      return turn.stopAtExit()
    end
  end
end

--- A stream may never end, so an exit does not wait for it. It must be read even if a later write
--- replaces it, so the call has no kind, and is never done as one with another.
---@param path string
---@param source microtask.Stream
---@param options microtask.WriteOptions
---@return microtask.Promise
local function writeFromStream(path, source, options)
  return takeTurn(path, function(turn)
    turn.stopAtExit()
    local job = { path = path, contents = source, mode = options.mode, sync = options.sync }
    replace(job, files.find("open " .. path, path))
  end, {})
end

---@param path string
---@param data string|microtask.Stream
---@param options microtask.WriteOptions
---@return microtask.Promise
function writing.write(path, data, options)
  if type(data) ~= "string" then
    return writeFromStream(path, data, options)
  end
  return takeTurn(path, function(turn)
    local found = files.find("open " .. path, path)
    noteTypes(turn, found)
    local job = { path = path, contents = data, size = #data, turn = turn }
    job.mode, job.sync = options.mode, options.sync
    replace(job, found)
  end, { kind = kindOf("write", options), data = data })
end

--- libuv's own copy cannot be cancelled, and removes the target when it fails.
---@param from string
---@param to string
---@return microtask.Promise
function writing.copy(from, to)
  local what = ("copy %s to %s"):format(from, to)
  return takeTurn(to, function(turn)
    local original = files.stat(what, from, true)
    if original.type == "directory" then
      error(errors.new(what, "EISDIR"))
    end
    local found = files.find("open " .. to, to)
    if not (found and found.dev == original.dev and found.ino == original.ino) then
      noteTypes(turn, original, found)
      local job = { path = to, mode = original.mode & PERMISSION_BITS, copiesMode = true }
      local _ <close> = openSource(job, from)
      replace(job, found)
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
    local file <close> = Held.new(path)
    files.open(file, files.MODES.a.flags, options.mode, turn.stopAtExit)
    if not opened.sizeOf(file) then
      turn.stopAtExit()
      return writeAsStream(file, data)
    end
    opened.append(file, options.sync and data or table.concat(turn:gather()))
    if options.sync then
      await(shield(sync, file))
      await(shield(syncFolder, path))
    end
  end, { kind = kindOf("append", options), data = data })
end

return writing
