-- For lua_host.c, which calls entry: Lua, then the host's C, then Lua again. It allocates as it goes.
if jit then jit.off() end

function called_back()
  for i = 1, 400000 do local _ = { i, tostring(i % 100) } end
end

function entry()
  for _ = 1, 2 do host.call(called_back) end
end
