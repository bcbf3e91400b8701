package main

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ratelayer/ratelayer/middleware"
)

// limitUnary applies mw's layers to unary calls.
func limitUnary(mw *middleware.Middleware) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		admission := mw.Admit(asRequest(ctx, info.FullMethod))
		defer admission.Done()
		if admission.Status != 0 {
			return nil, refuse(ctx, admission)
		}
		resp, err := handler(admission.Request().Context(), req)
		finish(ctx, admission, err)
		return resp, err
	}
}

// limitStream applies mw's layers to the start of each stream. The stream keeps
// its in-flight slots until it ends.
func limitStream(mw *middleware.Middleware) grpc.StreamServerInterceptor {
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx := stream.Context()
		admission := mw.Admit(asRequest(ctx, info.FullMethod))
		defer admission.Done()
		if admission.Status != 0 {
			return refuse(ctx, admission)
		}
		admitted := &admittedStream{ServerStream: stream, admission: admission}
		err := handler(srv, admitted)
		admitted.answered.Do(func() { finish(ctx, admission, err) })
		return err
	}
}

// An admittedStream counts as a success from its first message, since the quota
// headers must go out before that.
type admittedStream struct {
	grpc.ServerStream
	admission *middleware.Admission
	answered  sync.Once
}

func (s *admittedStream) Context() context.Context { return s.admission.Request().Context() }

func (s *admittedStream) SendMsg(m any) error {
	s.answered.Do(func() { finish(s.Context(), s.admission, nil) })
	return s.ServerStream.SendMsg(m)
}

// asRequest describes a call as the HTTP request that it is on the wire, so that
// keys, routes and trusted proxies work as they do for any other.
func asRequest(ctx context.Context, method string) *http.Request {
	r := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: method}, Header: http.Header{}, Body: http.NoBody}
	md, _ := metadata.FromIncomingContext(ctx)
	for name, values := range md {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	r.Host = r.Header.Get(":authority")
	if p, ok := peer.FromContext(ctx); ok {
		r.RemoteAddr = p.Addr.String()
	}
	return r.WithContext(ctx)
}

// finish gives CountIf the call's outcome, and the caller the quota headers. With
// an error they go as trailers, because clients retry no call that got headers.
func finish(ctx context.Context, admission *middleware.Admission, err error) {
	h := http.Header{}
	admission.Answer(httpStatus(err), h)
	if md := asMetadata(h); err != nil || grpc.SetHeader(ctx, md) != nil {
		_ = grpc.SetTrailer(ctx, md) // It fails only when the caller has gone.
	}
}

// refuse returns the call's error. The caller's code finds the wait in its
// RetryInfo, and the caller's retry policy finds it in the pushback trailer.
func refuse(ctx context.Context, admission *middleware.Admission) error {
	h := http.Header{}
	admission.WriteHeaders(h)
	code := codes.ResourceExhausted
	switch admission.Status {
	case http.StatusBadRequest:
		code = codes.InvalidArgument
	case http.StatusServiceUnavailable:
		code = codes.Unavailable
	}
	refusal := status.New(code, admission.Message())
	if seconds, err := strconv.Atoi(h.Get("Retry-After")); err == nil {
		wait := time.Duration(seconds) * time.Second
		refusal, _ = refusal.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}) // It fails only for OK.
		h.Set("Grpc-Retry-Pushback-Ms", strconv.FormatInt(wait.Milliseconds(), 10))
	} else if code != codes.Unavailable {
		h.Set("Grpc-Retry-Pushback-Ms", "-1") // No wait helps, so the client must not retry.
	}
	_ = grpc.SetTrailer(ctx, asMetadata(h)) // It fails only when the caller has gone.
	return refusal.Err()
}

func asMetadata(h http.Header) metadata.MD {
	md := metadata.MD{}
	for name, values := range h {
		md.Set(name, values...)
	}
	return md
}

// httpStatus maps a call's outcome to the status that CountIf is asked about.
func httpStatus(err error) int {
	switch status.Code(err) {
	case codes.OK:
		return http.StatusOK
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
