package main

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A service is the example, running on loopback.
type service struct {
	t      *testing.T
	store  limiter.Store
	mw     *middleware.Middleware
	url    string
	health healthpb.HealthClient
	stop   context.CancelFunc
}

func start(t *testing.T) *service {
	s := &service{t: t, store: memstore.New(memstore.Config{})}
	var err error
	s.mw, err = newLimits(s.store)
	require.NoError(t, err)

	ctx, stop := context.WithCancel(t.Context())
	grpcAddr, stopped := make(chan net.Addr), make(chan error, 1)
	go func() {
		stopped <- serve(ctx, s.mw, "127.0.0.1:0", "127.0.0.1:0", func(url string, addr net.Addr) {
			s.url = url
			grpcAddr <- addr
		})
	}()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	s.health, s.stop = dial(t, (<-grpcAddr).String()), stop
	return s
}

func (s *service) as(token string) context.Context {
	return metadata.AppendToOutgoingContext(s.t.Context(), "authorization", "Bearer "+token)
}

// get returns the status and the units that remain.
func (s *service) get(token string) (status int, remaining string) {
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+"/status", nil)
	require.NoError(s.t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(r)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header.Get("X-RateLimit-Remaining")
}

func (s *service) check(token string) (remaining []string) {
	var header metadata.MD
	_, err := s.health.Check(s.as(token), &request{}, grpc.Header(&header))
	require.NoError(s.t, err)
	return header.Get("x-ratelimit-remaining")
}

func (s *service) watch(ctx context.Context) (grpc.ClientStream, error) {
	stream, err := s.health.Watch(ctx, &request{})
	require.NoError(s.t, err)
	_, err = stream.Recv()
	return stream, err
}

func (s *service) socket(token string) *websocket.Conn {
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}}
	conn, _, err := websocket.Dial(s.t.Context(), s.url+"/echo", options) //nolint:bodyclose // Dial closes it.
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func (s *service) say(conn *websocket.Conn, text string) (r reply) {
	require.NoError(s.t, conn.Write(s.t.Context(), websocket.MessageText, []byte(text)))
	require.NoError(s.t, wsjson.Read(s.t.Context(), conn, &r))
	return r
}

func TestEveryProtocolSpendsOneQuota(t *testing.T) {
	s := start(t)
	_, remaining := s.get("north-erp")
	assert.Equal(t, "9", remaining)
	assert.Equal(t, []string{"8"}, s.check("north-app"))

	watching, stopWatching := context.WithCancel(s.as("north-erp"))
	stream, err := s.watch(watching)
	require.NoError(t, err)
	header, err := stream.Header()
	require.NoError(t, err)
	assert.Equal(t, []string{"7"}, header.Get("x-ratelimit-remaining"))

	conn := s.socket("north-app") // The handshake is a request too, so 6 are left.
	for range 6 {
		require.Equal(t, reply{Echo: "hello"}, s.say(conn, "hello"))
	}
	stopWatching()

	refused := s.say(conn, "hello")
	assert.Equal(t, "Too many requests. Wait, and then try again.", refused.Error)
	assert.InDelta(t, 55, refused.RetryAfter, 5)
	code, _ := s.get("north-erp")
	assert.Equal(t, http.StatusTooManyRequests, code)
	_, err = s.health.Check(s.as("north-erp"), &request{})
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	_, err = s.watch(s.as("north-erp"))
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.Equal(t, []string{"9"}, s.check("south-erp"))

	require.NoError(t, s.mw.Reset(t.Context(), "tenant", middleware.Caller{Key: "north"}))
	assert.Equal(t, reply{Echo: "again"}, s.say(conn, "again"))
}

func TestAJobSpendsTheSameQuota(t *testing.T) {
	s := start(t)
	tenant, err := limiter.New(s.store, "tenant", limiter.AnchoredWindow(10, time.Minute))
	require.NoError(t, err)
	require.NoError(t, limiter.NewGroup(s.store).Wait(t.Context(), tenant.Check("north", 4)))
	assert.Equal(t, []string{"5"}, s.check("north-erp"))
}

func TestAFailedCallIsFree(t *testing.T) {
	s := start(t)
	var trailer metadata.MD
	_, err := s.health.Check(s.as("north-erp"), &request{Service: "unknown"}, grpc.Trailer(&trailer))
	assert.Equal(t, codes.NotFound, status.Code(err))
	assert.Equal(t, []string{"10"}, trailer.Get("x-ratelimit-remaining"))
	assert.Equal(t, []string{"9"}, s.check("north-erp"))
}

func TestAListCostsItsEntries(t *testing.T) {
	s := start(t)
	var header metadata.MD
	list, err := s.health.List(s.as("north-erp"), &healthpb.HealthListRequest{}, grpc.Header(&header))
	require.NoError(t, err)
	require.Len(t, list.GetStatuses(), 3)
	assert.Equal(t, []string{"7"}, header.Get("x-ratelimit-remaining"))
}

func TestAStrangerIsCountedByAddress(t *testing.T) {
	s := start(t)
	s.get("guess")
	assert.Equal(t, []string{"8"}, s.check("another guess"))
}

func TestStreamsAndSocketsShareTheirSlots(t *testing.T) {
	s := start(t)
	ctx := s.as("north-erp")
	opens := func() bool {
		_, err := s.watch(ctx)
		return err == nil
	}
	conn := s.socket("north-app")
	first, endFirst := context.WithCancel(ctx)
	_, err := s.watch(first)
	require.NoError(t, err)
	require.False(t, opens())

	endFirst()
	require.Eventually(t, opens, 5*time.Second, 10*time.Millisecond)
	require.False(t, opens())
	require.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
	require.Eventually(t, opens, 5*time.Second, 10*time.Millisecond)
}

func TestShutdownEndsStreamsAndSockets(t *testing.T) {
	s := start(t)
	conn := s.socket("north-app")
	stream, err := s.watch(s.as("north-erp"))
	require.NoError(t, err)

	s.stop()
	_, _, err = conn.Read(t.Context())
	assert.Equal(t, websocket.StatusGoingAway, websocket.CloseStatus(err))
	assert.Equal(t, codes.Unavailable, status.Code(stream.RecvMsg(&response{})))
}
