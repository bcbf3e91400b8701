-- Takes   a sliding window's state.
-- Leaves  the units and the span of the previous window and of the current one, and
--         the start of the current one.
local previous, previousSpan, current, span, start = aux, high, used, low, expires - 2 * period
if expires == 0 then
  start = time - time % period
elseif time >= expires - period then
  previous, previousSpan, current, span, start = used, low, 0, 0, expires - period
end
