package redisstore

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
)

var (
	//go:embed lua/codec.lua
	codecLua string
	//go:embed lua/header.lua
	headerLua string
	//go:embed lua/math.lua
	mathLua string
	//go:embed lua/window.lua
	windowLua string
	//go:embed lua/sliding.lua
	slidingLua string
	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/log.lua
	logLua string
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/limits.lua
	limitsLua string
	//go:embed lua/steps.lua
	stepsLua string

	script     = constantsLua() + codecLua + headerLua + mathLua + windowLua + slidingLua + bucketLua + logLua + stateLua + limitsLua + stepsLua
	scriptHash = redis.NewScript(script).Hash()
)

// constantsLua gives the script the numbers that it shares with Go.
func constantsLua() string {
	var lua strings.Builder
	for _, constant := range []struct {
		name  string
		value uint8
	}{
		{"FIXED_WINDOW", uint8(limiter.AlgorithmFixedWindow)},
		{"ANCHORED_WINDOW", uint8(limiter.AlgorithmAnchoredWindow)},
		{"SLIDING_WINDOW", uint8(limiter.AlgorithmSlidingWindow)},
		{"TOKEN_BUCKET", uint8(limiter.AlgorithmTokenBucket)},
		{"SLIDING_LOG", uint8(limiter.AlgorithmSlidingLog)},
		{"IN_FLIGHT", uint8(limiter.AlgorithmInFlight)},
		{"DAILY", uint8(limiter.AlgorithmDaily)},
		{"MONTHLY", uint8(limiter.AlgorithmMonthly)},
		{"WEEKLY", uint8(limiter.AlgorithmWeekly)},
		{"YEARLY", uint8(limiter.AlgorithmYearly)},
		{"PEEK", uint8(limiter.Peek)},
		{"SHADOW", uint8(limiter.Shadow)},
		{"CHARGE_REFUSED", uint8(limiter.ChargeRefused)},
		{"PROVISIONAL", uint8(limiter.Provisional)},
		{"RENEW", uint8(limiter.Renew)},
		{"NO_LOCKOUT", uint8(limiter.NoLockout)},
		{"GRANT", uint8(limiter.Grant)},
		{"BLOCK", uint8(limiter.Block)},
		{"LAST_CHECK", uint8(stepLastCheck)},
		{"SETTLE", uint8(stepSettle)},
		{"RESET", uint8(stepReset)},
		{"PLAIN", formPlain},
		{"WITH_MORE", formWithMore},
	} {
		fmt.Fprintf(&lua, "local %s = %d\n", constant.name, constant.value)
	}
	return lua.String()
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
