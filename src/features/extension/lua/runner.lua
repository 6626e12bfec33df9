-- Runs a policy's script. The line before this one defines `script`.

local STEP, MAX_STEPS = 10000, 5000
local steps = 0
-- The script can change the string library, so the checks keep their own functions.
local find, gsub, sub = string.find, string.gsub, string.sub

local function is_under(path, folders)
  for _, folder in ipairs(folders) do
    if sub(path .. "/", 1, #folder + 1) == folder .. "/" then return true end
  end
  return false
end

local function checked_path(path)
  local plain = type(path) == "string" and gsub(path, "/+", "/") or ""
  local is_plain = sub(plain, 1, 1) == "/" and not find(plain .. "/", "/%.%.?/") and not find(plain, "%z")
  if not (is_plain and is_under(plain, script.limits.paths)) or is_under(plain, script.limits.hidden) then
    error(tostring(path) .. " is not in the EnvoyProxy's lua.strictValidation.allowedPaths", 3)
  end
  return plain
end

local function getenv(name)
  for _, allowed in ipairs(script.limits.variables or { name }) do
    if name == allowed then return os.getenv(name) end
  end
  error(tostring(name) .. " is not in the EnvoyProxy's lua.strictValidation.allowedEnvVars", 2)
end

local function check_steps(...)
  if steps > MAX_STEPS then error("the script runs for too long", 2) end
  return ...
end

-- A script that caught that error could go on for ever.
local function stoppable(catching)
  return function(...) return check_steps(catching(...)) end
end

local function restricted_globals()
  local globals = {
    pcall = stoppable(pcall),
    xpcall = stoppable(xpcall),
    coroutine = setmetatable({ resume = stoppable(coroutine.resume) }, { __index = coroutine }),
    os = {
      clock = os.clock, date = os.date, difftime = os.difftime, time = os.time, getenv = getenv,
      remove = function(path) return os.remove(checked_path(path)) end,
      rename = function(from, to) return os.rename(checked_path(from), checked_path(to)) end,
    },
    io = {
      close = io.close, type = io.type, write = io.write, stdout = io.stdout, stderr = io.stderr,
      open = function(path, mode) return io.open(checked_path(path), mode) end,
      lines = function(path) return io.lines(checked_path(path)) end,
    },
    getmetatable = function(value) return type(value) == "table" and getmetatable(value) or nil end,
    require = function(name)
      if name == "bit" then return bit end
      error("require needs another lua.validationType in the EnvoyProxy", 2)
    end,
  }
  globals._G = globals
  local harmless = {}
  for name in string.gmatch([[_VERSION assert bit error ipairs math next pairs print rawequal rawget
    rawset select setmetatable string table tonumber tostring type unpack EnvoyTimestampResolution]], "%S+") do
    harmless[name] = true
  end
  -- Looked up late, since Envoy adds its own global after it has run this file.
  return setmetatable(globals, { __index = function(_, name) return harmless[name] and _G[name] or nil end })
end

-- An endless loop would stop a thread that all routes share. Compiled code calls no hook.
local function limit_steps()
  jit.off()
  debug.sethook(function()
    steps = steps + 1
    if steps > MAX_STEPS then error("the script runs for too long", 2) end
  end, "", STEP)
end

-- Envoy's own is one for all of a route's scripts.
local context = setmetatable({}, {
  __index = { get = function(_, key) return script.context[key] end },
  __pairs = function() return next, script.context end,
})
local function filter_context() return context end

-- After an error Envoy would go on as if the script had let the request through.
local function guarded(handler, refuse)
  if type(handler) ~= "function" then return nil end
  return function(handle)
    if script.context then getmetatable(handle).filterContext = filter_context end
    steps = 0
    local has_ended, problem = pcall(handler, handle)
    steps = 0
    if has_ended then return end
    if script.passes_errors then error(problem, 0) end
    handle:logErr(tostring(problem))
    refuse(handle)
  end
end

local globals = _G
if script.limits then
  globals = restricted_globals()
  limit_steps()
end
local chunk, problem = load(script.source, "=" .. script.name, "t", globals)
if not chunk then error(problem, 0) end
chunk()

envoy_on_request = guarded(globals.envoy_on_request, function(handle)
  handle:respond({ [":status"] = "500" }, "")
end)
envoy_on_response = guarded(globals.envoy_on_response, function(handle)
  handle:headers():replace(":status", "500")
  -- The script may have been there to take something out of it.
  local body = handle:body()
  if body then body:setBytes("") end
end)
