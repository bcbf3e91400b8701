-- Fixed windows: aligned, anchored or of the calendar. See limiter/window.go.
-- The units granted are high and low.
window = {}

function window.roomAt() return expires end

function window.addRefused(cost)
  if cost > 0 then add(cost) end
end

function window.addPast(units, receipt)
  local opens = expires == 0
  add(units)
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
  if units > 0 then add(0) end
end
