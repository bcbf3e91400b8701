package rpc

import "encoding/binary"

// These few messages are encoded by hand, so that the middleware does not
// depend on a protobuf library. The tests in examples/grpc decode them with one.

const retryInfoType = "google.rpc.RetryInfo"

// retryInfoProto returns a google.rpc.RetryInfo, whose only field is a
// google.protobuf.Duration.
func (e Error) retryInfoProto() []byte {
	duration := appendNumber(nil, 1, e.WaitSeconds)
	return appendBytes(nil, 1, duration)
}

// statusProto returns a google.rpc.Status: the code, the message, and the
// RetryInfo inside a google.protobuf.Any.
func (e Error) statusProto() []byte {
	detail := appendBytes(nil, 1, []byte("type.googleapis.com/"+retryInfoType))
	detail = appendBytes(detail, 2, e.retryInfoProto())

	status := appendNumber(nil, 1, e.Code.number)
	status = appendBytes(status, 2, []byte(e.Message))
	return appendBytes(status, 3, detail)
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
