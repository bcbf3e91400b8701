local limits, logs, quotas = {}, nil, nil
for i = 1, limitCount do
  local kind, mode, count, capacity, period, lockout, after = decode('>BI2I7I7I7I7', input, at)
  at = after
  local keepsLog = kind == SLIDING_LOG or kind == IN_FLIGHT
  local has = mode > 0 and function(flag) return mode % (2 * flag) >= flag end
  local chargesRefused = has and has(CHARGE_REFUSED)
  local grants = has and has(GRANT)
  local all = settles == 1 or chargesRefused or grants or lockout > 0
  if all or keepsLog then logs = logs or logFunctions() end
  if all then quotas = quotas or quotaFunctions(logs) end

  local algorithm, detail
  if kind == SLIDING_WINDOW then
    algorithm = slidingWindow
  elseif kind == TOKEN_BUCKET then
    algorithm = tokenBucket
    detail = capacity
  elseif kind == FIXED_WINDOW then
    algorithm = fixedWindow
  elseif kind == ANCHORED_WINDOW then
    algorithm = fixedWindow
    detail = function(time) return time + period end
  elseif keepsLog then
    algorithm = logs.limit
    detail = kind == IN_FLIGHT
  elseif kind == DAILY or kind == WEEKLY or kind == MONTHLY or kind == YEARLY then
    local first, second, third, afterEnds = decode('>I7I7I7', input, at)
    at = afterEnds
    algorithm = fixedWindow
    detail = function(time) return first > time and first or second > time and second or third end
  else
    return redis.error_reply('ERR ratelayer has no arithmetic for algorithm ' .. kind)
  end

  local charge, roomAt, addRefused, refund, grant, _, addPast = algorithm(all, count, period, detail)
  local rate = kind == TOKEN_BUCKET and count > 0 and count
  if all or keepsLog or has then
    limits[i] = {
      charge = charge, capacity = capacity, period = period, keepsLog = keepsLog,
      roomAt = roomAt, addRefused = addRefused, refund = refund, lockout = lockout, chargesRefused = chargesRefused,
      peeks = has and has(PEEK), grants = grants, blocks = has and has(BLOCK), renews = has and has(RENEW),
      advises = has and (has(PEEK) or has(SHADOW) or grants or has(BLOCK)),
      backdated = has and has(BACKDATED), addPast = addPast, anchored = kind == ANCHORED_WINDOW,
      grant = grant, credits = algorithm == fixedWindow, rate = rate,
      pends = lockout > 0 and has and has(PROVISIONAL), locks = lockout > 0 and not (has and has(NO_LOCKOUT)),
    }
  else
    limits[i] = {charge = charge, period = period, plain = true, rate = rate}
  end
end

