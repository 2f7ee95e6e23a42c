-- The module of a worker that looks up names for LuaSocket.

return require("microtask.io.posix").callKeepingPipeAction(require, "socket.core").dns
