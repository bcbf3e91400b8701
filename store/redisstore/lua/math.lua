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

-- The Detail of the counter at hand, in two halves. The methods below change it
-- in place, which is cheaper than passing it to each and back.
local high, low = 0, 0

-- The files that follow each return the methods of limiter/counter.go for one
-- limit. All methods take the state's time first and the counter last.
--
--   charge(now, units, force)    the room there was, and the counter with the
--                                units added if they fit or are forced
--
-- and, only when the call asks for all of them:
--
--   roomAt(now, cost)            when a cost that does not fit now will
--   addRefused(now, cost)        the counter with a refusal charged
--   refund(now, units, receipt)  the counter with units given back

