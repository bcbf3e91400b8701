package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// These are the words of Redis's errors that mean it changed nothing. Redis 6.2 quotes
// an error from within a script in one of its own, so they need not come first.
var (
	passingRefusals = []string{
		"LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "OOM ", "NOREPLICAS", "MISCONF",
		"NOSCRIPT", "max number of clients",
	}
	lastingRefusals = []string{"NOAUTH", "WRONGPASS", "MOVED ", "ASK ", "CROSSSLOT"}
)

// faultOf says what an error of the client's means for the parts of a call.
func (r *router) faultOf(err error) *remote.Fault {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	_, fromRedis := errors.AsType[redis.Error](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return remote.Unanswered
	case fromRedis && slices.ContainsFunc(passingRefusals, says),
		fromRedis && r.cluster != nil && (says("MOVED ") || says("ASK ")), // the client ran out of redirections
		network != nil && network.Op == "dial":
		return &remote.Fault{Err: err, NotRun: true}
	case fromRedis && slices.ContainsFunc(lastingRefusals, says), badCertificate, errors.Is(err, redis.ErrClosed):
		return &remote.Fault{Err: explain(err), NotRun: true, Lasting: true}
	}
	return &remote.Fault{Err: explain(err), Lasting: fromRedis || errors.Is(err, errBadReply)}
}

// explain adds what to do about the errors of a wrong set-up.
func explain(err error) error {
	switch text := err.Error(); {
	case strings.HasPrefix(text, "MOVED "):
		return fmt.Errorf("the server is one node of a cluster, so the client must be a redis.ClusterClient: %w", err)
	case strings.Contains(text, "in an ACL"):
		return err
	case strings.Contains(text, "NOPERM"), strings.Contains(text, "can't run this command"), strings.Contains(text, "ACL failure"):
		return fmt.Errorf("the ACL must allow +evalsha +eval +time +mget +set +setrange +del on the namespace's keys: %w", err)
	}
	return err
}

// connectionWasClosed reports that the other end had closed the connection, which it may
// have done while that was idle, or after it had run the call.
func connectionWasClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
