-- Returns a*b/d and the remainder, for a <= 2^32 and d < 2^45. Lua's numbers
-- are exact to 2^53, so a larger product is built up six bits of a at a time.
-- A quotient beyond 2^53 is inexact, and too large to matter.
local function mulDiv(a, b, d)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % d
    return (product - remainder) / d, remainder
  end
  local part, quotient, remainder = b % d, 0, 0
  for shift = 30, 0, -6 do
    local sum = remainder * 64 + math.floor(a / 2 ^ shift) % 64 * part
    remainder = sum % d
    quotient = quotient * 64 + (sum - remainder) / d
  end
  return quotient + (b - part) / d * a, remainder
end

-- Returns the times of the first and last unit in a sliding window's span, from the
-- start of a window of this length.
local function times(span, length)
  local back = span % 65536
  local first = (span - back) / 65536
  return (mulDiv(first, length, TICKS)), (mulDiv(TICKS - back > first and TICKS - back or first, length, TICKS))
end
