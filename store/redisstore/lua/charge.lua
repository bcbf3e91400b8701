-- Adds units to the counter if they fit or are forced. This is all the arithmetic that
-- most calls need, so check.lua includes it as it stands. For other uses, quotas.lua
-- makes a function of it.
--
-- Takes   units, force, and the state and the limit at hand. A sliding window records
--         the units at tick, or if that is nil, at the time rounded later.
-- Leaves  the counter as charged, and in room the units that fitted before.
if kind == SLIDING_WINDOW then
  --include sliding_windows.lua
  room = count - current
  if previous > 0 then
    local first, last = times(previousSpan, period)
    if time - start < first then
      room = room - previous
    elseif time - start < last then
      local weight, remainder = mulDiv(previous - 1, last - (time - start), last - first)
      room = room - weight - ((remainder > 0 or weight == 0) and 1 or 0)
    end
  end
  if units > 0 and (room >= units or force) then
    if not tick then
      local whole, remainder = mulDiv(TICKS, time - start, period)
      tick = remainder > 0 and whole + 1 or whole
    end
    expires = start + 2 * period
    aux = previous
    high = previousSpan
    used = current + units
    if used >= 2 ^ 31 then used = 2 ^ 31 - 1 end
    low = (current > 0 and span - span % 65536 or tick * 65536) + TICKS - tick
  end

elseif kind == TOKEN_BUCKET then
  local slack = used < count and used or count - 1
  room = capacity
  if expires ~= 0 and count > 0 then
    local missing, part = mulDiv(count, expires - time - 1, period)
    part = part + count - slack + period - 1
    room = room - missing - (part - part % period) / period
  end
  if units > 0 and (room >= units or force) and count > 0 then
    if expires == 0 then
      expires = time
      aux = time % 2 ^ 32
    end
    local whole, part = mulDiv(units, period, count)
    expires = expires + whole
    used = slack - part
    low = count
    if used < 0 then
      expires = expires + 1
      used = used + count
    end
    if expires > time + MAX_DEBT then expires, used = time + MAX_DEBT, 0 end
  end

elseif keepsLog then
  room = count - used
  if units > 0 and (room >= units or force) then
    expires, used, log = changeEntry(time + period, units, expires, used, log)
  end

else -- a fixed window, which a forced charge opens even without units
  room = count + high * 2 ^ 32 + low - used
  if units > 0 and room >= units or force then
    if expires == 0 and kind == FIXED_WINDOW then
      expires = time - time % period + period
    elseif expires == 0 and kind == ANCHORED_WINDOW then
      expires = time + period
    elseif expires == 0 then
      local first, second, third = decode('>I7I7I7', input, endsAt)
      expires = first > time and first or second > time and second or third
    end
    used = used + units
    if used > 4e15 then used = 4e15 end
  end
end
