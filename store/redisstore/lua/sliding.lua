-- The sliding window. See limiter/sliding.go. The last window that was charged has
-- its units in used and its span in low, and the one before has them in aux and high.
local chargeSliding, sliding

if usesSliding == 1 then
  local TICKS = 64800

  -- Returns the units and the span of the previous window and of the current one,
  -- and the start of the current one.
  local function windows()
    if time < expires - period then return aux, high, used, low, expires - 2 * period end
    if expires == 0 then return 0, 0, 0, 0, time - time % period end
    return used, low, 0, 0, expires - period
  end

  -- Returns the ticks of a span's first and last unit.
  local function ticks(span)
    local back = span % 65536
    local first = (span - back) / 65536
    return first, TICKS - back > first and TICKS - back or first
  end

  -- With a tick, the units are recorded at that. Without, the time is rounded later.
  function chargeSliding(units, force, tick)
    local previous, previousSpan, current, span, start = windows()
    local room, elapsed = count - current, time - start
    if previous > 0 then
      local first, last = ticks(previousSpan)
      first = mulDiv(first, period, TICKS)
      last = mulDiv(last, period, TICKS)
      if elapsed < first then
        room = room - previous
      elseif elapsed < last then
        local weight, remainder = mulDiv(previous - 1, last - elapsed, last - first)
        room = room - weight - ((remainder > 0 or weight == 0) and 1 or 0)
      end
    end
    if units == 0 or room < units and not force then return room end
    if not tick then
      local whole, remainder = mulDiv(TICKS, elapsed, period)
      tick = remainder > 0 and whole + 1 or whole
    end
    expires = start + 2 * period
    aux = previous
    high = previousSpan
    used = current + units < 2 ^ 31 and current + units or 2 ^ 31 - 1
    low = (current > 0 and span - span % 65536 or tick * 65536) + TICKS - tick
    return room
  end

  if needsAll == 1 then
    sliding = {}

    -- Returns the first time in their window at which units weigh no more than most.
    local function lightAt(units, span, most)
      local first, last = ticks(span)
      first = mulDiv(first, period, TICKS)
      last = mulDiv(last, period, TICKS)
      return last - mulDiv(most, last - first, math.max(units - 1, 1))
    end

    -- Returns a window's units and span, with more that came at any time in it.
    local function including(units, span, added, elapsed)
      local tick, remainder = mulDiv(TICKS, elapsed, period)
      if remainder > 0 then tick = tick + 1 end
      local first, last = tick, tick
      if units > 0 then first, last = ticks(span) end
      span = math.min(first, tick) * 65536 + TICKS - math.min(math.max(last, tick), TICKS)
      return math.min(units + added, 2 ^ 31 - 1), span
    end

    -- Without units in the later window, the earlier is the last that was charged.
    local function stepBackIfEmpty()
      if used > 0 then return end
      expires = aux > 0 and expires - period or 0
      used = aux
      low = high
      aux = 0
      high = 0
    end

    function sliding.roomAt(cost)
      local previous, previousSpan, current, span, start = windows()
      if current + cost > count then return start + period + lightAt(current, span, count - cost) end
      return start + lightAt(previous, previousSpan, count - current - cost)
    end

    function sliding.addRefused(cost)
      local _, _, current, span, start = windows()
      local units, tick = cost, mulDiv(TICKS, time - start, period)
      local _, last = ticks(span)
      if current > 0 and last > tick then
        units = math.max(math.min(cost, count - cost - current), 0)
        tick = math.min(last, TICKS)
      end
      chargeSliding(units, true, tick)
    end

    function sliding.addPast(units, receipt)
      local previous, previousSpan, current, span, start = windows()
      local elapsed = math.min(receipt.at, time) - start
      if elapsed < -period then return end
      if elapsed >= 0 then
        current, span = including(current, span, units, elapsed)
      else
        previous, previousSpan = including(previous, previousSpan, units, elapsed + period)
      end
      expires = start + 2 * period
      aux = previous
      high = previousSpan
      used = current
      low = span
      stepBackIfEmpty()
    end

    function sliding.refund(units, receipt)
      if receipt.expires == expires then
        used = math.max(used - units, 0)
      elseif receipt.expires == expires - period then
        aux = math.max(aux - units, 0)
      end
      stepBackIfEmpty()
    end
  end
end
