-- One check of a request. See State.Decide in limiter/state.go.
--
-- Takes   cost, the state and the limit at hand, and refused if another check has
--         refused the request.
-- Leaves  the state as charged, changed if it differs, and refuses if this check
--         refuses the request.
local touched
if peeks then
  touched = false
elseif grants then
  if algorithm.grant then algorithm.grant(cost) end
  if lockout > 0 and lockedUntil == expires then -- it was stretched for want of room
    lockedUntil = math.min(lockedUntil, time + lockout)
  end
  touched = true
elseif blocks then
  lockedUntil = math.max(lockedUntil, time + lockout)
  touched = true
elseif lockedUntil > 0
  or cost > capacity and (kind == SLIDING_WINDOW or kind == TOKEN_BUCKET or keepsLog
    or cost > capacity + high * 2 ^ 32 + low - used) then
  refuses = not shadows -- Go sends "never" as a cost above any capacity, and only credit makes room for that
else
  local units, force, tick, room = refused and 0 or cost, nil, nil, nil
  --include charge.lua
  if room >= cost and not refused then
    if lockout > 0 then pend(keepsLog and time + period or expires, cost) end
    touched = true
  else
    refuses = room < cost and not shadows
    if chargesRefused then algorithm.addRefused(cost) end
    local locks = lockout > 0 and not sparesLockout and room + pendingUsed < cost and pendingUsed <= 1e9
    if locks then lockedUntil = math.max(time + lockout, algorithm.roomAt(cost)) end
    touched = chargesRefused or locks
  end
end

if touched then
  updated = time
  changed = true
end
