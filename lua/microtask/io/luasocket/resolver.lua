-- The module of a worker that looks up names for LuaSocket.

return require("socket.core").dns
