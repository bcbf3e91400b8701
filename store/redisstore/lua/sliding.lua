-- The sliding window. See limiter/sliding.go. The spans of its two windows are
-- high and low.
local slidingWindow = usesSliding == 1 and function(all, count, period)
  local TICKS = 64800

  -- Returns the units and the span of the window before now's and of now's, and
  -- the start of now's.
  local function windows(now, expires, used, aux)
    if now < expires - period then return aux, high, used, low, expires - 2 * period end
    if expires == 0 then return 0, 0, 0, 0, now - now % period end
    return used, low, 0, 0, expires - period
  end

  -- Returns the times of a span's first and last unit, from its window's start.
  local function times(span)
    local back = span % 65536
    local first = (span - back) / 65536
    return (mulDiv(first, period, TICKS)), (mulDiv(TICKS - back > first and TICKS - back or first, period, TICKS))
  end

  -- With a tick, the units are recorded at that. Without, now is rounded later.
  local function charge(now, units, force, expires, used, aux, tick)
    local previous, previousSpan, current, span, start = windows(now, expires, used, aux)
    local room = count - current
    if previous > 0 then
      local first, last = times(previousSpan)
      if now - start < first then
        room = room - previous
      elseif now - start < last then
        local weight, remainder = mulDiv(previous - 1, last - (now - start), last - first)
        room = room - weight - ((remainder > 0 or weight == 0) and 1 or 0)
      end
    end
    if units == 0 or room < units and not force then return room, expires, used, aux end
    if not tick then
      local whole, remainder = mulDiv(TICKS, now - start, period)
      tick = remainder > 0 and whole + 1 or whole
    end
    high = previousSpan
    low = (current > 0 and span - span % 65536 or tick * 65536) + TICKS - tick
    current = current + units
    return room, start + 2 * period, current < 2 ^ 31 and current or 2 ^ 31 - 1, previous
  end
  if not all then return charge end

  local function lightAt(units, span, most)
    local first, last = times(span)
    return last - mulDiv(most, last - first, math.max(units - 1, 1))
  end

  local function roomAt(now, cost, expires, used, aux)
    local previous, previousSpan, current, span, start = windows(now, expires, used, aux)
    if current + cost > count then return start + period + lightAt(current, span, count - cost) end
    return start + lightAt(previous, previousSpan, count - current - cost)
  end

  local function addRefused(now, cost, expires, used, aux)
    local _, _, current, span, start = windows(now, expires, used, aux)
    local units, tick = cost, mulDiv(TICKS, now - start, period)
    local last = math.max(TICKS - span % 65536, math.floor(span / 65536))
    if current > 0 and last > tick then
      units = math.max(math.min(cost, count - cost - current), 0)
      tick = math.min(last, TICKS)
    end
    return select(2, charge(now, units, true, expires, used, aux, tick))
  end

  local function refund(_, units, receipt, expires, used, aux)
    if receipt.expires == expires then
      used = math.max(used - units, 0)
    elseif receipt.expires == expires - period then
      aux = math.max(aux - units, 0)
    end
    if used > 0 then return expires, used, aux end
    if aux == 0 then return 0, 0, 0 end
    low = high
    high = 0
    return expires - period, aux, 0
  end

  local function including(units, span, added, elapsed)
    local tick, remainder = mulDiv(TICKS, elapsed, period)
    if remainder > 0 then tick = tick + 1 end
    local first = units > 0 and math.floor(span / 65536) or tick
    local last = units > 0 and math.max(TICKS - span % 65536, first) or tick
    return math.min(units + added, 2 ^ 31 - 1), math.min(first, tick) * 65536 + TICKS - math.min(math.max(last, tick), TICKS)
  end

  local function addPast(now, units, receipt, expires, used, aux)
    local previous, previousSpan, current, span, start = windows(now, expires, used, aux)
    local elapsed = math.min(receipt.at, now) - start
    if elapsed < -period then return expires, used, aux end
    if elapsed >= 0 then
      current, span = including(current, span, units, elapsed)
    else
      previous, previousSpan = including(previous, previousSpan, units, elapsed + period)
    end
    high = current > 0 and previousSpan or 0
    low = current > 0 and span or previousSpan
    if current > 0 then return start + 2 * period, current, previous end
    return start + period, previous, 0
  end

  return charge, roomAt, addRefused, refund, nil, nil, addPast
end

