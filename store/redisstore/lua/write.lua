-- Writes a state back, in the shortest form that holds it.
--
-- Takes   the state and the limit at hand, and live.
-- Leaves  values[key], and the key in extended if its expiry must move.

-- Moving a key's expiry costs more than all the rest, so a busy key's is moved a
-- little further than it must be.
local ends = expires > time and expires or time
if lockedUntil > ends then ends = lockedUntil end
if ends >= kept * 1e6 then
  kept = math.floor((live and ends + period / 16 or ends) / 1e6) + 1
  extended = extended or {}
  extended[key] = true
end

if expires == 0 then
  era, high, low = 0, 0, 0
elseif not live and not keepsLog then
  era = time % 65521 + 1
end

if lockedUntil > 0 or pendingUsed > 0 or used >= 2 ^ 31 then
  local entries = pendingLog
  if era + high + low > 0 or used >= 2 ^ 31 then
    entries = encode(CARRIERS, era, high, 0, math.floor(used / 2 ^ 48), low, 0, used % 2 ^ 48, 0) .. entries
  end
  values[key] = encode(HEAD, WITH_MORE, kept, updated, expires, math.min(used, 2 ^ 31 - 1), aux)
    .. encode(MORE, lockedUntil, pendingExpires, pendingUsed, #entries) .. entries .. (keepsLog and log or '')
elseif keepsLog then
  values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, 0) .. log
elseif era + high + low > 0 then
  values[key] = encode(SHORT, WITH_MORE, kept, updated, expires, used, aux, era + 1, high, low, 0)
else
  values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, aux)
end
