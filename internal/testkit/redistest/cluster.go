package redistest

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const (
	slots   = 16384
	masters = 3
)

// A Cluster is three masters, each with a third of the slots. It takes a node
// for dead after a second, and serves the other slots meanwhile.
type Cluster struct {
	Masters []*Server
	nodes   []*Server
	tb      testing.TB
}

// StartCluster starts a cluster and waits until every node can serve.
func StartCluster(tb testing.TB) *Cluster {
	tb.Helper()
	return startCluster(tb, masters)
}

// StartLoneCluster starts a cluster of one node, which a plain client can use
// but which still refuses a command on keys in several slots.
func StartLoneCluster(tb testing.TB) *Server {
	tb.Helper()
	return startCluster(tb, 1).Masters[0]
}

func startCluster(tb testing.TB, size int) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb}
	for i := range size {
		master := c.startNode()
		args := []any{"cluster", "addslots"}
		for slot := range slots {
			if slot*size/slots == i {
				args = append(args, slot)
			}
		}
		master.Do(args...)
		master.Do("cluster", "set-config-epoch", i+1)
		c.Masters = append(c.Masters, master)
	}
	for _, master := range c.Masters {
		c.join(master)
	}
	c.AwaitServing()
	return c
}

// AwaitServing waits until each master finds every slot served.
func (c *Cluster) AwaitServing() {
	c.tb.Helper()
	for _, master := range c.Masters {
		master.await("find every slot served", func() bool {
			info := master.Do("cluster", "info").String()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
		})
	}
}

// AwaitPromotion waits until replica has taken its master's place.
func (c *Cluster) AwaitPromotion(replica *Server) {
	c.tb.Helper()
	replica.await("take over", func() bool { return replica.Info("replication", "role") == "master" })
}

func (c *Cluster) startNode() *Server {
	c.tb.Helper()
	return start(c.tb, "cluster-enabled yes\ncluster-node-timeout 1000\ncluster-require-full-coverage no\n"+
		"cluster-replica-validity-factor 0\n")
}

func (c *Cluster) join(node *Server) {
	for _, other := range c.nodes {
		node.Do("cluster", "meet", host, other.port())
	}
	c.nodes = append(c.nodes, node)
}

// AddReplica starts a replica of master, and waits until it could take over.
func (c *Cluster) AddReplica(master *Server) *Server {
	c.tb.Helper()
	replica := c.startNode()
	c.join(replica)
	replica.await("meet its master", func() bool {
		return replica.admin.ClusterReplicate(context.Background(), master.NodeID()).Err() == nil
	})
	replica.awaitSync()
	for _, node := range c.nodes {
		node.await("learn of the replica", func() bool {
			known := node.Do("cluster", "nodes").String()
			return strings.Contains(known, "slave "+master.NodeID()) && !strings.Contains(known, "handshake")
		})
	}
	return replica
}

// Master returns the server that the slot of key belonged to at the start.
func (c *Cluster) Master(key string) *Server {
	return c.Masters[c.Slot(key)*masters/slots]
}

// Slot returns the slot of key. The first master must be running.
func (c *Cluster) Slot(key string) int {
	c.tb.Helper()
	slot, err := c.Masters[0].Do("cluster", "keyslot", key).Int()
	must(c.tb, err)
	return slot
}

// Client returns a new client with default options, which is closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	options := new(redis.ClusterOptions)
	for _, master := range c.Masters {
		options.Addrs = append(options.Addrs, master.Addr)
	}
	return closeLater(c.tb, redis.NewClusterClient(options))
}

// NodeID returns the server's name in its cluster.
func (s *Server) NodeID() string {
	s.tb.Helper()
	id, err := s.Do("cluster", "myid").Text()
	must(s.tb, err)
	return id
}

func (s *Server) awaitSync() {
	s.tb.Helper()
	s.await("copy its master", func() bool { return s.Info("replication", "master_link_status") == "up" })
}
