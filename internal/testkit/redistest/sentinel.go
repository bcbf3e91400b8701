package redistest

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
)

const masterName = "main"

// A Sentinel is a master, its replica, and one sentinel that promotes the
// replica when the master has been gone for a second.
type Sentinel struct {
	Master, Replica *Server
	sentinel        *Server
}

// StartSentinel starts the three servers, and waits until a failover could happen.
func StartSentinel(tb testing.TB) *Sentinel {
	tb.Helper()
	s := &Sentinel{Master: Start(tb)}
	s.Replica = Start(tb, "--replicaof", host, s.Master.port())
	s.Replica.awaitSync()
	s.Master.await("list its replica", func() bool { return s.Master.Info("replication", "slave0") != "" })
	s.sentinel = start(tb, fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 1\n"+
		"sentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n",
		masterName, host, s.Master.port()), "--sentinel")

	client := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel.Addr})
	defer client.Close()
	s.sentinel.await("find the replica", func() bool {
		replicas, _ := client.Replicas(context.Background(), masterName).Result()
		return len(replicas) == 1 && replicas[0]["flags"] == "slave" && replicas[0]["master-link-status"] == "ok"
	})
	return s
}

// Client returns a new client with default options, which is closed when the test ends.
func (s *Sentinel) Client() *redis.Client {
	options := &redis.FailoverOptions{MasterName: masterName, SentinelAddrs: []string{s.sentinel.Addr}}
	return closeLater(s.sentinel.tb, redis.NewFailoverClient(options))
}

// AwaitPromotion waits until the sentinel names the replica as the master.
func (s *Sentinel) AwaitPromotion() {
	s.sentinel.tb.Helper()
	s.sentinel.await("promote the replica", func() bool {
		address, _ := s.sentinel.Do("sentinel", "get-master-addr-by-name", masterName).StringSlice()
		return len(address) == 2 && address[1] == s.Replica.port()
	})
}
