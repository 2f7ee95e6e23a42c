local words = require "words"

-- This would swallow every failure of the host's, if it outlived the plug-in.
require("microtask").on("unhandledRejection", log)

local hasWorkers = pcall(require, "microtask.worker")
log(words.greeting .. (hasWorkers and "" or ", and no workers for me"))
