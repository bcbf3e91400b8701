-- The sliding window. See limiter/sliding.go.
local slidingWindow = usesSliding == 1 and function(all, count, period)
  -- Returns the units of the window before now's and of now's, and the end of now's.
  local function windows(now, expires, used, aux)
    if now < expires - period then return aux, used, expires - period end
    if expires == 0 then return 0, 0, now - now % period + period end
    return used, 0, expires
  end

  local function charge(now, units, force, expires, used, aux)
    local previous, current, ends = windows(now, expires, used, aux)
    local room = count - current
    if previous > 0 then
      local weight, remainder = mulDiv(previous, ends - now, period)
      room = room - weight - (remainder > 0 and 1 or 0)
    end
    if units == 0 or room < units and not force then return room, expires, used, aux end
    current = current + units
    return room, ends + period, current < 2 ^ 31 and current or 2 ^ 31 - 1, previous
  end
  if not all then return charge end

  local function roomAt(now, cost, expires, used, aux)
    local previous, current, ends = windows(now, expires, used, aux)
    if current + cost > count then return ends + period - mulDiv(count - cost, period, current) end
    return ends - mulDiv(count - current - cost, period, previous)
  end

  local function addRefused(now, cost, expires, used, aux)
    local _, current, ends = windows(now, expires, used, aux)
    local headroom = math.max(mulDiv(count - cost, period, ends - now) - current, 0)
    return select(2, charge(now, math.min(cost, headroom), true, expires, used, aux))
  end

  local function refund(_, units, receipt, expires, used, aux)
    if receipt.expires == expires then
      used = math.max(used - units, 0)
    elseif receipt.expires == expires - period then
      aux = math.max(aux - units, 0)
    end
    if used > 0 then return expires, used, aux end
    if aux > 0 then return expires - period, aux, 0 end
    return 0, 0, 0
  end

  return charge, roomAt, addRefused, refund
end

