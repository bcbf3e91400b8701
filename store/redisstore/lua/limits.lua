local limits, logs, quotas = {}, nil, nil
for i = 1, limitCount do
  local kind, mode, count, capacity, period, lockout, after = decode('>BBI4I4I7I7', input, at)
  at = after
  local keepsLog, chargesRefused = kind == 5 or kind == 6, mode % 8 >= 4
  local all = settles == 1 or chargesRefused or lockout > 0
  if all or keepsLog then logs = logs or logFunctions() end
  if all then quotas = quotas or quotaFunctions(logs) end

  local algorithm, detail = fixedWindow, nil -- kind is a limiter.Algorithm
  if kind == 2 then
    detail = function(time) return time + period end
  elseif kind == 3 then
    algorithm = slidingWindow
  elseif kind == 4 then
    algorithm = tokenBucket
    detail = capacity
  elseif keepsLog then
    algorithm = logs.limit
    detail = kind == 6
  elseif kind >= 7 then
    local first, second, third, afterMidnights = decode('>I7I7I7', input, at)
    at = afterMidnights
    detail = function(time) return first > time and first or second > time and second or third end
  end

  local charge, roomAt, addRefused, refund = algorithm(all, count, period, detail)
  if all or keepsLog or mode > 0 then -- mode is a limiter.Mode
    limits[i] = {
      charge = charge, capacity = capacity, period = period, keepsLog = keepsLog,
      roomAt = roomAt, addRefused = addRefused, refund = refund, lockout = lockout,
      peeks = mode % 2 >= 1, advises = mode % 4 >= 1, chargesRefused = chargesRefused,
      pends = mode % 16 >= 8 and lockout > 0, renews = mode % 32 >= 16,
    }
  else
    limits[i] = {charge = charge, period = period, plain = true}
  end
end

