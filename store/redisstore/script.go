package redisstore

import (
	"context"
	"embed"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
)

var (
	//go:embed lua/*.lua
	luaFiles embed.FS

	script     = withConstants(joinLua("main.lua"))
	scriptHash = redis.NewScript(script).Hash()
)

// joinLua returns a file of lua/, with the file that each "--include" line names in
// its place.
func joinLua(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name)
	if err != nil {
		panic(err) // The files are embedded, so every test would meet this.
	}
	var lua strings.Builder
	for line := range strings.Lines(string(text)) {
		if included, ok := strings.CutPrefix(strings.TrimSpace(line), "--include "); ok {
			line = joinLua(included)
		}
		lua.WriteString(line)
	}
	return lua.String()
}

// withConstants puts in the numbers that the script shares with Go. As variables they
// would cost time on every call.
func withConstants(lua string) string {
	constants := map[string]int64{
		"FIXED_WINDOW":    int64(limiter.AlgorithmFixedWindow),
		"ANCHORED_WINDOW": int64(limiter.AlgorithmAnchoredWindow),
		"SLIDING_WINDOW":  int64(limiter.AlgorithmSlidingWindow),
		"TOKEN_BUCKET":    int64(limiter.AlgorithmTokenBucket),
		"SLIDING_LOG":     int64(limiter.AlgorithmSlidingLog),
		"IN_FLIGHT":       int64(limiter.AlgorithmInFlight),
		"DAILY":           int64(limiter.AlgorithmDaily),
		"MONTHLY":         int64(limiter.AlgorithmMonthly),
		"WEEKLY":          int64(limiter.AlgorithmWeekly),
		"YEARLY":          int64(limiter.AlgorithmYearly),
		"PEEK":            int64(limiter.Peek),
		"SHADOW":          int64(limiter.Shadow),
		"CHARGE_REFUSED":  int64(limiter.ChargeRefused),
		"PROVISIONAL":     int64(limiter.Provisional),
		"RENEW":           int64(limiter.Renew),
		"NO_LOCKOUT":      int64(limiter.NoLockout),
		"GRANT":           int64(limiter.Grant),
		"BLOCK":           int64(limiter.Block),
		"BACKDATED":       int64(limiter.Backdated),
		"LAST_CHECK":      int64(stepLastCheck),
		"SETTLE":          int64(stepSettle),
		"MARK":            int64(stepMark),
		"MARK_LIFE":       markLife.Milliseconds(),
		"LIMIT_SIZE":      ruleSize,
		"SHORT_SIZE":      shortSize,
		"PLAIN":           formPlain,
		"WITH_MORE":       formWithMore,
		"TICKS":           64_800,                               // in a sliding window
		"MAX_DEBT":        2 * limiter.MaxPeriod.Microseconds(), // the furthest that a bucket is overdrawn
	}
	return regexp.MustCompile(`\b[A-Z_]+\b`).ReplaceAllStringFunc(lua, func(name string) string {
		if value, ok := constants[name]; ok {
			return strconv.FormatInt(value, 10)
		}
		return name
	})
}

// A scriptCmd is a command that go-redis never sends twice. Left to itself it
// repeats one whose reply was lost, which would charge the requests again.
type scriptCmd struct{ *redis.Cmd }

func (scriptCmd) NoRetry() bool { return true }

// newScriptCmd sends the script's text if the server lacks it, and its hash otherwise.
func newScriptCmd(ctx context.Context, withText bool, keys []string, input []byte) scriptCmd {
	args := make([]any, 0, len(keys)+4)
	if withText {
		args = append(args, "eval", script, len(keys))
	} else {
		args = append(args, "evalsha", scriptHash, len(keys))
	}
	for _, key := range keys {
		args = append(args, key)
	}
	cmd := redis.NewCmd(ctx, append(args, input)...)
	cmd.SetFirstKeyPos(3)
	return scriptCmd{cmd}
}
