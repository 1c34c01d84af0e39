-- Coroutines, garbage, errors and code loading for arg[1] seconds. Prints the distinct results.
local function descend(depth)
  if depth == 0 then error({ code = 7 }) end
  return 1 + descend(depth - 1)
end

local function finalized()
  if newproxy then
    getmetatable(newproxy(true)).__gc = function() end
  else
    setmetatable({}, { __gc = function() end })
  end
end

local function job(seed)
  local total = 0
  for i = 1, 60 do
    local source = ("local t = 0 for i = 1, ... do t = t + i %% %d end return t"):format(i)
    local _, failure = pcall(descend, i * 3)
    local words = {}
    for word in source:gmatch("%a+") do words[#words + 1] = word:rep(i) end
    table.sort(words, function(a, b) return a > b end)
    finalized()
    total = total + (loadstring or load)(source)(seed * 40) + failure.code + #words[1]
    coroutine.yield()
  end
  return total
end

local function round()
  local total = 0
  for seed = 1, 8 do
    local step, result = coroutine.wrap(job), nil
    repeat result = step(seed) until result
    total = total + result
  end
  collectgarbage()
  -- A host program's module: see lua_host.c.
  return total + (host and host.call(function() return 0 end) or 0)
end

local seen, stop = {}, os.time() + tonumber(arg[1])
repeat
  local result = round()
  if not seen[result] then print(result) end
  seen[result] = true
until os.time() >= stop
