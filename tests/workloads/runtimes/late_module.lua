-- Allocates, and half way loads the C module at arg[1]. Prints the same whatever its speed.
local function allocate(compute)
  local stop, result = os.clock() + 0.15
  repeat
    local words = {}
    for i = 1, 100 do words[i] = ("x"):rep(i) .. i end
    result = #table.concat(words) + compute()
  until os.clock() >= stop
  print(result)
end

function before() allocate(function() return 0 end) end
function after() allocate(package.loadlib(arg[1], "luaopen_late_module")()) end

before()
after()
