-- The sliding window. See limiter/sliding.go. The last window that was charged has
-- its units in used and its span in low, and the one before has them in aux and high.
-- A window is TICKS long in ticks, so times(span, TICKS) gives a span's ticks.
sliding = {}

-- Returns the first time in their window at which units weigh no more than most.
local function lightAt(units, span, most)
  local first, last = times(span, period)
  return last - mulDiv(most, last - first, math.max(units - 1, 1))
end

-- Returns a window's units and span, with more that came at any time in it.
local function including(units, span, added, elapsed)
  local tick, remainder = mulDiv(TICKS, elapsed, period)
  if remainder > 0 then tick = tick + 1 end
  local first, last = tick, tick
  if units > 0 then first, last = times(span, TICKS) end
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
  --include sliding_windows.lua
  if current + cost > count then return start + period + lightAt(current, span, count - cost) end
  return start + lightAt(previous, previousSpan, count - current - cost)
end

function sliding.addRefused(cost)
  --include sliding_windows.lua
  local units, tick = cost, mulDiv(TICKS, time - start, period)
  local _, last = times(span, TICKS)
  if current > 0 and last > tick then
    units = math.max(math.min(cost, count - cost - current), 0)
    tick = math.min(last, TICKS)
  end
  add(units, tick)
end

function sliding.addPast(units, receipt)
  --include sliding_windows.lua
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
