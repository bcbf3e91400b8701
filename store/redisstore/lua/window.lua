-- Fixed windows. See limiter/window.go. An anchored or calendar window says
-- when one that opens now would end.
local fixedWindow = usesWindow == 1 and function(all, count, period, windowEnd)
  local function charge(now, units, force, expires, used)
    local room = count + high * 2 ^ 32 + low - used
    if not force and (room < units or units == 0) then return room, expires, used, 0 end
    if expires == 0 then expires = windowEnd and windowEnd(now) or now - now % period + period end
    used = used + units
    return room, expires, used < 4e15 and used or 4e15, 0
  end
  if not all then return charge end

  local function roomAt(_, _, expires) return expires end

  local function addRefused(now, cost, expires, used)
    return select(2, charge(now, cost, cost > 0, expires, used))
  end

  local function refund(_, units, receipt, expires, used)
    if expires ~= receipt.expires then return expires, used, 0 end
    if used <= units and high + low == 0 then return 0, 0, 0 end
    return expires, math.max(used - units, 0), 0
  end

  local function grant(now, units, expires, used)
    local credit = math.min(high * 2 ^ 32 + low + math.min(units, 1e15), 1e15)
    low = credit % 2 ^ 32
    high = (credit - low) / 2 ^ 32
    return select(2, charge(now, 0, units > 0, expires, used))
  end

  local function addPast(now, units, receipt, expires, used)
    local _, ends, sum = charge(now, units, true, expires, used)
    return expires == 0 and math.min(ends, receipt.expires) or ends, sum, 0
  end

  return charge, roomAt, addRefused, refund, grant, nil, addPast
end

