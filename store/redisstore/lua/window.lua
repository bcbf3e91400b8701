-- Fixed windows: aligned, anchored or of the calendar. See limiter/window.go.
-- The units granted are high and low.
local chargeWindow, window

if usesWindow == 1 then
  function chargeWindow(units, force)
    local room = count + high * 2 ^ 32 + low - used
    if not force and (room < units or units == 0) then return room end
    if expires == 0 then
      if kind == FIXED_WINDOW then
        expires = time - time % period + period
      elseif kind == ANCHORED_WINDOW then
        expires = time + period
      else
        local first, second, third = decode('>I7I7I7', input, endsAt)
        expires = first > time and first or second > time and second or third
      end
    end
    used = used + units
    if used > 4e15 then used = 4e15 end
    return room
  end
end

if usesWindow == 1 and needsAll == 1 then
  window = {}

  function window.roomAt() return expires end

  function window.addRefused(cost) chargeWindow(cost, cost > 0) end

  function window.addPast(units, receipt)
    local opens = expires == 0
    chargeWindow(units, true)
    if opens then expires = math.min(expires, receipt.expires) end
  end

  function window.refund(units, receipt)
    if expires ~= receipt.expires then return end
    used = math.max(used - units, 0)
    if used + high + low == 0 then expires = 0 end
  end

  function window.grant(units)
    local credit = math.min(high * 2 ^ 32 + low + math.min(units, 1e15), 1e15)
    low = credit % 2 ^ 32
    high = (credit - low) / 2 ^ 32
    chargeWindow(0, units > 0)
  end
end
