package rpc

import "encoding/binary"

// These few messages are encoded by hand, so that the middleware does not
// depend on a protobuf library. The tests in examples/grpc decode them with one.

const retryInfoType = "google.rpc.RetryInfo"

// appendRetryInfo appends a google.rpc.RetryInfo, whose only field is a
// google.protobuf.Duration.
func (e Error) appendRetryInfo(message []byte) []byte {
	duration := appendNumber(make([]byte, 0, 16), 1, e.WaitSeconds)
	return appendBytes(message, 1, duration)
}

// appendStatus appends a google.rpc.Status: the code, the message, and the
// RetryInfo inside a google.protobuf.Any.
func (e Error) appendStatus(message []byte) []byte {
	detail := appendBytes(make([]byte, 0, 64), 1, []byte("type.googleapis.com/"+retryInfoType))
	detail = appendBytes(detail, 2, e.appendRetryInfo(make([]byte, 0, 16)))

	message = appendNumber(message, 1, e.Code.number)
	message = appendBytes(message, 2, []byte(e.Message))
	return appendBytes(message, 3, detail)
}

// A field starts with its number and, in the low three bits, its wire type.
const (
	wireVarint = 0
	wireBytes  = 2
)

func appendNumber(message []byte, field byte, value uint64) []byte {
	return binary.AppendUvarint(append(message, field<<3|wireVarint), value)
}

func appendBytes(message []byte, field byte, value []byte) []byte {
	message = binary.AppendUvarint(append(message, field<<3|wireBytes), uint64(len(value)))
	return append(message, value...)
}
