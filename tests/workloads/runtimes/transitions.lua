-- Does little but enter and leave frames, in every way that Lua has.
local function leaf(n) return n + 1 end
local function tail(n) return leaf(n) end
local function vararg(...) local n = leaf(...) return n end
local function failing() error("no", 0) end
local function before(a, b) return a < b end
local function maker() return leaf end
local function deep(n) if n > 0 then deep(n - 1) end end

local function body()
  deep(12) -- Makes the new stack grow, and so move.
  coroutine.yield(leaf(1))
end

local meta = {}
function meta.__index(_, k) return leaf(k) + 1 end
local object = setmetatable({}, meta)

local function main()
  io.open("stepper-ready", "w"):close()
  while true do
    for i = 1, 4 do
      leaf(i)
      tail(i)
      vararg(i, 2)
      maker()
      local _ = object[i] + #meta
    end
    pcall(failing)
    table.sort({ 2, 1, 3 }, before)
    local resume = coroutine.wrap(body)
    resume()
    resume()
  end
end

main()
