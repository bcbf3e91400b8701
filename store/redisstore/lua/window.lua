-- Fixed windows. See limiter/window.go. An anchored or calendar window says
-- when one that opens now would end.
local fixedWindow = usesWindow == 1 and function(all, count, period, windowEnd)
  local function charge(now, units, force, expires, used)
    local room = count - used
    if units == 0 or room < units and not force then return room, expires, used, 0 end
    if expires == 0 then expires = windowEnd and windowEnd(now) or now - now % period + period end
    used = used + units
    return room, expires, used < 2 ^ 31 and used or 2 ^ 31 - 1, 0
  end
  if not all then return charge end

  local function roomAt(_, _, expires) return expires end

  local function addRefused(now, cost, expires, used)
    return select(2, charge(now, cost, true, expires, used))
  end

  local function refund(_, units, receipt, expires, used)
    if expires ~= receipt.expires then return expires, used, 0 end
    if used <= units then return 0, 0, 0 end
    return expires, used - units, 0
  end

  return charge, roomAt, addRefused, refund
end

