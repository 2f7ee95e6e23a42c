---@meta microtask.io.posix
-- The system's calls that luv lacks, for the type checker. They serve the I/O rock, and may change.

local posix = {}

---@param descriptor integer
---@param whence "set"|"cur"|"end"
---@param offset integer
---@return integer? position, integer errno
function posix.seek(descriptor, whence, offset) end

---@param descriptor integer
function posix.stopBlocking(descriptor) end

--- The flag of `open` that makes a file with no name, in the folder that is opened.
---@type integer
posix.O_TMPFILE = 0

--- Gives such a file a name.
---@param descriptor integer
---@param path string
---@return boolean? ok, integer errno
function posix.link(descriptor, path) end

--- Gives a file the owner, the extended attributes and the flags of another, and no others.
---@param from integer
---@param to integer
---@return boolean? ok, integer errno
function posix.copyAttributes(from, to) end

---@param descriptor integer
---@return integer? size nil unless it is a regular file
---@return integer? errno
function posix.regularSize(descriptor) end

--- Whether the path can be looked up without waiting for the disk. It is false if that is unknown.
---@param path string
---@return boolean
function posix.isCached(path) end

--- Opens a regular file to be read. A folder is EISDIR, and any other type ENXIO.
---@param path string
---@param root? string a folder that the path starts from. A link below it is ELOOP or ENOTDIR
---@return integer? descriptor, integer errno
function posix.openRegular(path, root) end

---@param descriptor integer of a regular file
---@return integer? size, integer modifiedNsOrErrno, integer changedNs, integer inode
function posix.stampFile(descriptor) end

---@param descriptor integer
---@param offset integer
---@param count integer
---@return string? bytes nil if they are not all there, or must be waited for
function posix.readCached(descriptor, offset, count) end

--- Takes the room for a file's first `size` bytes, and extends it if it is shorter.
---@param descriptor integer
---@param size integer
---@return boolean? ok, integer errno
function posix.reserve(descriptor, size) end

--- For each descriptor, whether to read it or to write it.
---@alias microtask.Interests table<integer, "r"|"w"|"rw">

--- Makes a descriptor of our own, which is readable while any of some shared ones is ready.
---@param interests microtask.Interests
---@return integer? watcher, integer errno
function posix.newWatcher(interests) end

---@param descriptor integer
---@return boolean isReadable a read, or accepting, would not wait
function posix.isReadable(descriptor) end

---@param descriptor integer
---@return boolean hasFailed a socket has an error, such as a reset, that no call has given yet
function posix.hasFailed(descriptor) end

---@param descriptor integer
---@return string? bytes "" at the end, and nil if there are none yet
---@return integer? errno
function posix.readReady(descriptor) end

--- Writes as much as can be written without waiting, after what stdio holds for that output.
---@param descriptor integer
---@param output 1|2 the standard descriptor that it stands for
---@param data string
---@param offset integer how much has been written before
---@return integer? offset, integer errno
function posix.writeReady(descriptor, output, data, offset) end

--- Unless SIGPIPE has an action, gives it one that ends the process only for a closed output.
function posix.surviveBrokenPipes() end

--- For loading a library that ignores SIGPIPE, after which a closed output would end no script.
---@param fn function
---@return any result
function posix.callKeepingPipeAction(fn, ...) end

--- Calls a function of luv's that has libuv catch the signal. Unless it fails, that counts as one
--- more user of the signal in the process.
---@param signal integer
---@param start function
---@return any result, any message
function posix.takeSignal(signal, start, ...) end

--- For once that handle is closed. After its last user the signal has its earlier action again.
---@param signal integer
function posix.giveBackSignal(signal) end

--- The process's record of a child. Unless it is forgotten, the child is ended and reaped when the
--- record is abandoned or collected, or the process exits.
---@class microtask.ChildRecord
---@field setPid fun(self, pid: integer)
---@field noteReaped fun(self)
---@field terminate fun(self) sends SIGTERM once, from which `killAfterMs` counts
---@field forget fun(self)
---@field abandon fun(self)

---@param leadsGroup boolean
---@param killAfterMs number
---@return microtask.ChildRecord
function posix.newChild(leadsGroup, killAfterMs) end

--- Whether the state's allocator would grant a block of this size just now.
---@param bytes integer above 0
---@return boolean
function posix.hasRoom(bytes) end

--- Says whether libuv could start its pool of threads, or has. If it cannot, it aborts.
---@return true? ok, integer errno
function posix.checkPool() end

--- Never waits. It costs a fraction of luv's `try_write`.
---@param socket integer
---@param data string
---@return integer? count, integer errno
function posix.send(socket, data) end

--- Makes a callback for luv's `read_start`, which never raises.
---@param socket table
---@param reader microtask.Receiver
---@param receive fun(reader: microtask.Receiver, chunk: string)
---@param endInput fun(socket: table, reader: microtask.Receiver, message: string?)
---@param failInput fun(socket: table, reader: microtask.Receiver, raised: any) if either raises
---@return function
function posix.newReadCallback(socket, reader, receive, endInput, failInput) end

---@param socket integer
---@return boolean hasEnded, integer count
function posix.discardInput(socket) end

---@param socket integer
---@return integer unacknowledged, integer unsent of those
function posix.countOutput(socket) end

--- Decides whether closing a TCP socket resets it, even if the end of the process closes it.
---@param socket integer
---@param resets boolean
function posix.resetOnClose(socket, resets) end

---@param socket integer
---@return "end"|"reset"|nil
function posix.findHangUp(socket) end

--- Makes a TCP socket that may be bound to the same port as others of its kind.
---@param isIPv6 boolean
---@return integer? socket, integer errno
function posix.newSharingSocket(isIPv6) end

---@param socket integer
---@param backlog integer
---@return boolean? ok, integer errno
function posix.listen(socket, backlog) end

--- Whether the path is the file of a Unix socket that has been closed.
---@param path string
---@return boolean?
function posix.isDeadSocket(path) end

--- Gives nothing for a socket that does not listen for streams, of the internet or of Unix.
---@param descriptor integer
---@return string? hostOrPath, integer? portOrErrno
function posix.findListeningAddress(descriptor) end

---@param descriptor integer
---@return integer? copy which is close-on-exec
---@return integer errno
function posix.copyDescriptor(descriptor) end

--- Gives nothing if no connection is waiting. The peer of a Unix socket has no host or port.
---@param listener integer
---@return integer? socket, string|integer|nil hostOrErrno, integer? port
function posix.accept(listener) end

--- The question for one name. It is asked once, with `start` or with `run`.
---@class microtask.Lookup
local Lookup = {}

---@param name string
---@return microtask.Lookup
function posix.newLookup(name) end

--- Asks on a new thread.
---@return integer? descriptor readable once it has ended; the look-up closes it
---@return integer errno
function Lookup:start() end

--- Asks on this thread.
function Lookup:run() end

---@return string[]? addresses
---@return integer|string|nil problem an errno, or a message in the form of luv's
function Lookup:readResult() end

function Lookup:close() end

--- Gives nothing for a line that is too long, or that reaches the end of the chunk.
---@param chunk string
---@param offset integer
---@param maxBytes number
---@return string? line without its LF or CRLF
---@return integer length with it
function posix.cutLine(chunk, offset, maxBytes) end

---@param errno integer
---@return string description
---@return string? code if libuv may not know it
function posix.describe(errno) end

--- LuaSocket's `toip`, for any thread. It blocks.
---@param host string a name, or an IPv4 address
---@return string? address, table|string entryOrProblem
function posix.findHostAddress(host) end

--- LuaSocket's `tohostname`, for any thread. It blocks.
---@param host string a name, or an IPv4 address
---@return string? name, table|string entryOrProblem
function posix.findHostName(host) end

--- A child that this call starts inherits only the descriptors that it is given.
---@param spawn function
---@return any result, any message
function posix.callHidingDescriptors(spawn, ...) end

return posix
