-- Takes   limit, the number of one of the call's limits.
-- Leaves  that as the limit at hand, with its mode and its algorithm.
local flags
local known = limits and limits[limit]
loaded = limit

if known then
  kind, flags, count, capacity, period, lockout, endsAt, keepsLog, algorithm =
    known[1], known[2], known[3], known[4], known[5], known[6], known[7], known[8], known[9]
else
  kind, flags, count, capacity, period, lockout, endsAt = decode('>BI2I7I7I7I7', input, limitsAt + (limit - 1) * LIMIT_SIZE)
  keepsLog = kind == SLIDING_LOG or kind == IN_FLIGHT
  if kind == SLIDING_WINDOW then
    algorithm = sliding
  elseif kind == TOKEN_BUCKET then
    algorithm = bucket
  elseif keepsLog then
    algorithm = logs
  elseif kind == FIXED_WINDOW or kind == ANCHORED_WINDOW or kind == DAILY or kind == WEEKLY or kind == MONTHLY or kind == YEARLY then
    algorithm = window
  else
    return redis.error_reply('ERR ratelayer has no arithmetic for algorithm ' .. kind)
  end
  if limits then limits[limit] = {kind, flags, count, capacity, period, lockout, endsAt, keepsLog, algorithm} end
end

if flags ~= mode then
  mode = flags
  peeks = mode % (2 * PEEK) >= PEEK
  shadows = mode % (2 * SHADOW) >= SHADOW
  chargesRefused = mode % (2 * CHARGE_REFUSED) >= CHARGE_REFUSED
  provisional = mode % (2 * PROVISIONAL) >= PROVISIONAL
  renews = mode % (2 * RENEW) >= RENEW
  sparesLockout = mode % (2 * NO_LOCKOUT) >= NO_LOCKOUT
  grants = mode % (2 * GRANT) >= GRANT
  blocks = mode % (2 * BLOCK) >= BLOCK
  backdated = mode % (2 * BACKDATED) >= BACKDATED
end
