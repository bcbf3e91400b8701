-- All numbers travel as big-endian unsigned integers, since Lua's own text
-- keeps only 14 digits. Times are Unix microseconds in seven bytes.
local binary = rawget(_G, 'struct')
if not binary then -- miniredis, which applications use in their tests
  binary = {}

  local function sizes(layout) return string.gmatch((string.gsub(layout, 'B', '1')), '%d') end

  function binary.pack(layout, ...)
    local values, bytes, i = {...}, {}, 0
    for size in sizes(layout) do
      i = i + 1
      for place = size - 1, 0, -1 do
        bytes[#bytes + 1] = math.floor(values[i] / 256 ^ place) % 256
      end
    end
    return string.char(unpack(bytes))
  end

  function binary.unpack(layout, text, at)
    local values = {}
    for size in sizes(layout) do
      local n = 0
      for _ = 1, size + 0 do
        n = n * 256 + string.byte(text, at)
        at = at + 1
      end
      values[#values + 1] = n
    end
    values[#values + 1] = at
    return unpack(values)
  end
end
local encode, decode = binary.pack, binary.unpack
