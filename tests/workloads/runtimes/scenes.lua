-- Runs each of the situations in which Lua frames are hard to get right, for a moment.
local function work()
  local stop = os.clock() + 0.08
  while os.clock() < stop do
    local total = 0
    for i = 1, 20000 do total = total + i % 3 end
  end
end

local function inner_body() work() end
local function outer_body() coroutine.resume(coroutine.create(inner_body)) end
local function coroutines()
  local run = coroutine.wrap(outer_body)
  run()
end

local function compare() work() return false end
local function through_c() table.sort({ 1, 2 }, compare) end

local function tail_called() work() end
local function tail_caller() return tail_called() end

local Class = {}
function Class:method() work() end

local function recurse(depth)
  if depth > 0 then recurse(depth - 1) else work() end
end

-- Its chunk has ended by the time that it runs.
local loaded = (loadstring or load)("local work = ...; return { field = function() work() end }",
  "=module")(work)

local function hooked()
  local calls = 0
  local function hook() calls = calls + 1 end
  debug.sethook(hook, "l")
  for _ = 1, 200000 do
    Class.seen = true
  end
  local kept = debug.gethook() == hook
  debug.sethook()
  print(calls, kept)
end

coroutines()
through_c()
tail_caller()
Class:method()
recurse(100)
loaded.field()
hooked()
